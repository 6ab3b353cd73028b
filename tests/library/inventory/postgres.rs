//! Starts a real PostgreSQL server on the loopback interface.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::TempDir;

pub const PASSWORD: &str = "p@ss/word";

pub struct Postgres {
    process: Child,
    directory: TempDir,
    pub uri: String,
}

/// Builds a PostgreSQL command that uses the data directory `data` in `directory`.
fn command(directory: &Path, command_line: &str) -> Command {
    // PostgreSQL refuses to run as root.
    let as_user = if directory.metadata().unwrap().uid() == 0 {
        "unshare --map-user=nobody"
    } else {
        ""
    };
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("exec {as_user} {command_line} -D data")])
        .current_dir(directory);
    command
}

impl Postgres {
    pub fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("password"), PASSWORD).unwrap();
        // This locale does not sort by bytes, which reveals any query that relies on the default
        // collation.
        let init = "initdb -U lake -A scram-sha-256 --pwfile password -N -E UTF8 \
                    --locale-provider icu --icu-locale en";
        let output = command(directory.path(), init).output().unwrap();
        assert!(
            output.status.success(),
            "run hack/tools.sh and source hack/env.sh: {output:?}"
        );

        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let log = File::create(directory.path().join("log")).unwrap();
        let process = command(
            directory.path(),
            &format!("postgres -h 127.0.0.1 -p {port} -k '' -F"),
        )
        .stderr(log)
        .spawn();
        let uri = format!("postgresql://lake@127.0.0.1:{port}/postgres");
        let mut server = Self {
            process: process.unwrap(),
            directory,
            uri,
        };
        while !server.log().contains("ready to accept") {
            assert!(
                server.process.try_wait().unwrap().is_none(),
                "{}",
                server.log()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        server
    }

    fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // SIGKILL would leave its shared memory behind.
        _ = Command::new("sh")
            .args(["-c", &format!("kill -INT {}", self.process.id())])
            .status();
        _ = self.process.wait();
    }
}
