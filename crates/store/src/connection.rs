//! The data directory, connections, migrations and transactions.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, Transaction, TransactionBehavior};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};

use crate::error::{Result, StoreError};

const DATABASE_FILE_NAME: &str = "bagwatch.db";
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Append only: the statements of a released migration never change.
const MIGRATIONS: &[M] = &[M::up(include_str!("migrations/1_initial.sql"))];

fn open_private_file(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).truncate(false).write(true).open(path)
}

/// Creates `directory` with owner-only permissions, and locks it until the returned file is closed.
pub fn lock_directory(directory: &Path) -> Result<File> {
    let to_store_error = |error| StoreError::Backend(format!("{}: {error}", directory.display()));
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory).map_err(to_store_error)?;
    let lock = open_private_file(&directory.join("lock")).map_err(to_store_error)?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::Error(error) => to_store_error(error),
        TryLockError::WouldBlock => StoreError::Locked(directory.to_owned()),
    })?;
    // SQLite gives its journal files the permissions of the database file.
    open_private_file(&directory.join(DATABASE_FILE_NAME)).map_err(to_store_error)?;
    Ok(lock)
}

/// One connection to the database. Methods that write belong inside [`Self::run_transaction`].
pub struct Store {
    pub(crate) connection: Connection,
}

impl Store {
    /// Opens or creates the database in `directory` for writing, and migrates it to the latest schema.
    pub fn open_writer(directory: &Path) -> Result<Self> {
        let mut store = Self::open(directory, OpenFlags::default())?;
        // With `synchronous = FULL`, a commit survives a power failure.
        store.connection.execute_batch(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA cache_size = -16000; PRAGMA journal_size_limit = 67108864;",
        )?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut store.connection).map_err(|error| match error {
            rusqlite_migration::Error::MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead) => {
                StoreError::NewerSchema(directory.to_owned())
            }
            other => StoreError::backend(other),
        })?;
        Ok(store)
    }

    /// Opens the database in `directory` read-only. Readers and the writer do not block each other.
    pub fn open_reader(directory: &Path) -> Result<Self> {
        Self::open(directory, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
    }

    fn open(directory: &Path, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(directory.join(DATABASE_FILE_NAME), flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection })
    }

    /// Runs `operation` in one transaction, which is durable on success and rolled back on error.
    pub fn run_transaction<T, E: From<StoreError>>(
        &mut self,
        operation: impl FnOnce(&Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate);
        let transaction = transaction.map_err(StoreError::from)?;
        let value = operation(self)?;
        transaction.commit().map_err(StoreError::from)?;
        Ok(value)
    }

    /// The number of rows that this connection has inserted, updated or deleted.
    pub fn count_changes(&self) -> u64 {
        self.connection.total_changes()
    }

    /// Atomically replaces `backup.db` in `directory` with a consistent copy. Writes continue meanwhile.
    pub fn create_backup(&self, directory: &Path) -> Result<PathBuf> {
        let directory = std::path::absolute(directory).map_err(StoreError::backend)?;
        let path = directory.join("backup.db");
        let partial = tempfile::Builder::new().prefix("backup.partial-").tempfile_in(&directory);
        let partial = partial.map_err(StoreError::backend)?;
        self.execute("VACUUM INTO ?", [partial.path().to_string_lossy()])?;
        partial.as_file().sync_all().map_err(StoreError::backend)?;
        partial.persist(&path).map_err(StoreError::backend)?;
        Ok(path)
    }

    /// Returns the number of changed rows.
    pub(crate) fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    pub(crate) fn query_first<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        map_row: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(parameters, map_row).optional()?)
    }

    pub(crate) fn query_all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        parameters: impl Params,
        map_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self.connection.prepare_cached(sql)?.query_map(parameters, map_row)?.collect::<rusqlite::Result<_>>()?)
    }
}
