//! A real PostgreSQL on loopback.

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
    folder: TempDir,
    pub uri: String,
}

fn command(folder: &Path, line: &str) -> Command {
    // PostgreSQL refuses to be root.
    let as_user = if folder.metadata().unwrap().uid() == 0 {
        "unshare --map-user=nobody"
    } else {
        ""
    };
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("exec {as_user} {line} -D data")])
        .current_dir(folder);
    command
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        // In a locale that does not sort by bytes.
        let init = "initdb -U lake -A scram-sha-256 --pwfile password -N -E UTF8 --locale-provider icu --icu-locale en";
        let done = command(folder.path(), init).output().unwrap();
        assert!(
            done.status.success(),
            "run hack/tools.sh and source hack/env.sh: {done:?}"
        );

        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let log = File::create(folder.path().join("log")).unwrap();
        let process = command(
            folder.path(),
            &format!("postgres -h 127.0.0.1 -p {port} -k '' -F"),
        )
        .stderr(log)
        .spawn();
        let uri = format!("postgresql://lake@127.0.0.1:{port}/postgres");
        let mut server = Self {
            process: process.unwrap(),
            folder,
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
        fs::read_to_string(self.folder.path().join("log")).unwrap()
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
