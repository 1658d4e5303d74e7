-- Every `at` and `since` is a step, or microseconds since 1970, as `clock` in `facts` says.

CREATE TABLE facts (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

-- The key is a row's content, so a row that is sent twice is stored once.
-- codes.rs defines the values of `verb`, `severity` and `category`.
CREATE TABLE events (
    at INTEGER NOT NULL,
    digest INTEGER NOT NULL,
    verb INTEGER NOT NULL,
    node TEXT NOT NULL,
    sensor TEXT NOT NULL,
    rule TEXT NOT NULL,
    severity INTEGER,
    source TEXT NOT NULL,
    category INTEGER,
    since INTEGER,
    withdrawn INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (at, digest)
) WITHOUT ROWID;
CREATE INDEX actions ON events (verb, at) WHERE verb > 0;

-- Each model applies from its `since` to the next one's.
CREATE TABLE models (id INTEGER PRIMARY KEY AUTOINCREMENT, since INTEGER NOT NULL UNIQUE, json TEXT NOT NULL);

-- The detector after all events before `at`. Checkpoints can be recomputed, except for the one that has
-- `beliefs`, which replaces the compacted events.
CREATE TABLE checkpoints (at INTEGER PRIMARY KEY, format INTEGER NOT NULL, beliefs TEXT, state BLOB NOT NULL);

-- Observations with zero likelihood under the model. A sensor's silence has the digest 0.
CREATE TABLE impossible (at INTEGER NOT NULL, digest INTEGER NOT NULL, node TEXT NOT NULL, reason TEXT NOT NULL);
CREATE INDEX impossible_at ON impossible (at);

CREATE TABLE unreadable (
    id INTEGER PRIMARY KEY,
    received INTEGER NOT NULL,
    source TEXT NOT NULL,
    line INTEGER NOT NULL,
    text TEXT NOT NULL,
    reason TEXT NOT NULL,
    UNIQUE (source, line, text)
);

CREATE TABLE sources (name TEXT PRIMARY KEY, last_heard INTEGER NOT NULL, outage_until INTEGER) WITHOUT ROWID;
CREATE TABLE coverage (
    source TEXT NOT NULL,
    sensor TEXT NOT NULL,
    node TEXT NOT NULL,
    PRIMARY KEY (source, sensor, node)
) WITHOUT ROWID;
CREATE TABLE cursors (name TEXT PRIMARY KEY, position TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE flags (node TEXT PRIMARY KEY, since INTEGER NOT NULL, peak REAL NOT NULL, closed INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE alarms (node TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    body TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due INTEGER NOT NULL
);
