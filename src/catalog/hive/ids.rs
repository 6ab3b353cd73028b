//! The field ids and enum values of `hive_metastore.thrift`.
//!
//! There is a module for each struct and each method. A method's arguments are the fields of one
//! struct, and its exceptions are the fields of its reply.

/// The id of the argument of a method that takes only one.
pub const ONLY_ARGUMENT: i16 = 1;
/// The id of the field of a reply that holds the method's result.
pub const RETURN_VALUE: i16 = 0;

pub mod exception {
    pub const MESSAGE: i16 = 1;
}

pub mod database {
    pub const NAME: i16 = 1;
}

pub mod table {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const CREATE_TIME: i16 = 4;
    pub const STORAGE_DESCRIPTOR: i16 = 7;
    pub const PARTITION_KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const TABLE_TYPE: i16 = 12;
}

pub mod storage_descriptor {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const SERDE_INFO: i16 = 7;
}

pub mod serde_info {
    pub const SERIALIZATION_LIBRARY: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

pub mod environment_context {
    pub const PROPERTIES: i16 = 1;
}

pub mod client_capabilities {
    pub const VALUES: i16 = 1;
}

pub mod client_capability {
    pub const INSERT_ONLY_TABLES: i32 = 2;
}

pub mod get_table_request {
    pub const DATABASE: i16 = 1;
    pub const TABLE: i16 = 2;
}

pub mod get_table_result {
    pub const TABLE: i16 = 1;
}

pub mod get_tables_request {
    pub const DATABASE: i16 = 1;
    pub const TABLES: i16 = 2;
    pub const CAPABILITIES: i16 = 3;
}

pub mod get_tables_result {
    pub const TABLES: i16 = 1;
}

pub mod lock_component {
    pub const TYPE: i16 = 1;
    pub const LEVEL: i16 = 2;
    pub const DATABASE: i16 = 3;
    pub const TABLE: i16 = 4;
}

pub mod lock_type {
    pub const EXCLUSIVE: i32 = 3;
}

pub mod lock_level {
    pub const TABLE: i32 = 2;
}

pub mod lock_state {
    pub const ACQUIRED: i32 = 1;
    pub const WAITING: i32 = 2;
}

pub mod lock_request {
    pub const COMPONENTS: i16 = 1;
    pub const USER: i16 = 3;
    pub const HOSTNAME: i16 = 4;
    pub const AGENT_INFO: i16 = 5;
}

pub mod lock_response {
    pub const LOCK_ID: i16 = 1;
    pub const STATE: i16 = 2;
}

/// `CheckLockRequest`, `HeartbeatRequest` and `UnlockRequest` all begin with this field.
pub mod lock_id_request {
    pub const LOCK_ID: i16 = 1;
}

pub mod show_locks_request {
    pub const DATABASE: i16 = 1;
    pub const TABLE: i16 = 2;
}

pub mod show_locks_response {
    pub const LOCKS: i16 = 1;
}

pub mod show_locks_element {
    pub const LOCK_ID: i16 = 1;
    pub const STATE: i16 = 5;
    pub const LAST_HEARTBEAT: i16 = 8;
    pub const AGENT_INFO: i16 = 13;
}

/// The arguments of the method `alter_table_with_environment_context`.
pub mod alter_table {
    pub const DATABASE: i16 = 1;
    pub const TABLE: i16 = 2;
    pub const NEW_TABLE: i16 = 3;
    pub const ENVIRONMENT_CONTEXT: i16 = 4;
}

/// The exceptions of the method `create_table`.
pub mod create_table {
    pub const ALREADY_EXISTS: i16 = 1;
    pub const INVALID_OBJECT: i16 = 2;
    pub const NO_SUCH_OBJECT: i16 = 4;
}

/// The exceptions of the method `get_database`.
pub mod get_database {
    pub const NO_SUCH_OBJECT: i16 = 1;
}

/// The exceptions of the method `get_table_req`.
pub mod get_table_req {
    pub const NO_SUCH_OBJECT: i16 = 2;
}
