-- The key behind temporary credentials.
CREATE TABLE server_key (id INTEGER PRIMARY KEY CHECK (id = 0), key TEXT NOT NULL);

-- A policy is its text as it was sent. The columns `tables_*` hold what S3 Tables sets for all of
-- the bucket's tables.
CREATE TABLE bucket_settings (
    bucket TEXT PRIMARY KEY,
    versioning INTEGER CHECK (versioning IN (FALSE, TRUE)),
    has_object_lock INTEGER NOT NULL CHECK (has_object_lock IN (FALSE, TRUE)),
    default_retention TEXT CHECK (json_type(default_retention) = 'object'),
    lifecycle TEXT CHECK (json_type(lifecycle) = 'object'),
    policy TEXT,
    public_access_block TEXT CHECK (json_type(public_access_block) = 'object'),
    tags TEXT NOT NULL CHECK (json_type(tags) = 'object'),
    ownership TEXT,
    encryption TEXT CHECK (json_type(encryption) = 'object'),
    has_table_policies INTEGER NOT NULL CHECK (has_table_policies IN (FALSE, TRUE)),
    tables_tags TEXT NOT NULL CHECK (json_type(tables_tags) = 'object'),
    tables_policy TEXT,
    tables_encryption TEXT CHECK (json_type(tables_encryption) = 'object'),
    tables_compaction TEXT CHECK (json_type(tables_compaction) = 'object'),
    tables_expiry TEXT CHECK (json_type(tables_expiry) = 'object'),
    tables_orphans TEXT CHECK (json_type(tables_orphans) = 'object'),
    acl TEXT NOT NULL
        CHECK (acl IN ('private', 'authenticated-read', 'public-read', 'public-read-write')),
    acl_epoch INTEGER
) WITHOUT ROWID;

-- The notes on the table at a location. The last two tell of one that has lost its name.
CREATE TABLE table_notes (
    bucket TEXT NOT NULL, location TEXT NOT NULL,
    table_id TEXT, created_millis INTEGER, revision INTEGER NOT NULL CHECK (revision >= 0),
    tags TEXT NOT NULL CHECK (json_type(tags) = 'object'),
    policy TEXT,
    encryption TEXT CHECK (json_type(encryption) = 'object'),
    compaction TEXT CHECK (json_type(compaction) = 'object'),
    expiry TEXT CHECK (json_type(expiry) = 'object'),
    orphans TEXT CHECK (json_type(orphans) = 'object'),
    dropped_nanos INTEGER, last_name TEXT,
    PRIMARY KEY (bucket, location)
) WITHOUT ROWID;

-- Those that a deregistered table had, for whoever registers it again. They apply to no request.
CREATE TABLE kept_notes (
    bucket TEXT NOT NULL, place TEXT NOT NULL, location TEXT NOT NULL,
    table_id TEXT, created_millis INTEGER, revision INTEGER NOT NULL CHECK (revision >= 0),
    tags TEXT NOT NULL CHECK (json_type(tags) = 'object'),
    policy TEXT,
    encryption TEXT CHECK (json_type(encryption) = 'object'),
    compaction TEXT CHECK (json_type(compaction) = 'object'),
    expiry TEXT CHECK (json_type(expiry) = 'object'),
    orphans TEXT CHECK (json_type(orphans) = 'object'),
    PRIMARY KEY (bucket, place, location),
    FOREIGN KEY (bucket, place, location) REFERENCES entries ON DELETE CASCADE
) WITHOUT ROWID;

-- `table_name` is NULL if only a marker told of the create.
CREATE TABLE staged_creates (
    bucket TEXT NOT NULL, location TEXT NOT NULL, table_name TEXT, staged_millis INTEGER NOT NULL,
    PRIMARY KEY (bucket, location)
) WITHOUT ROWID;

-- The Lance tables that have had a version.
CREATE TABLE written_marks (
    bucket TEXT NOT NULL, location TEXT NOT NULL,
    PRIMARY KEY (bucket, location)
) WITHOUT ROWID;

-- The buckets that may still hold format 1's markers of staged creates. See `upgrade.rs`.
CREATE TABLE buckets_to_upgrade (bucket TEXT PRIMARY KEY) WITHOUT ROWID;

-- `successor` is where the table that moved is now, or NULL once that location has changed hands.
CREATE TABLE former_locations (
    bucket TEXT NOT NULL, location TEXT NOT NULL,
    successor TEXT CHECK (successor != location), sequence INTEGER NOT NULL,
    is_held INTEGER NOT NULL CHECK (NOT is_held OR successor NOTNULL),
    PRIMARY KEY (bucket, location)
) WITHOUT ROWID;
CREATE INDEX former_locations_by_successor ON former_locations (bucket, successor, sequence);

-- `metadata_location` is the earlier owner's last file, or NULL if the files were no table's.
CREATE TABLE inherited_layers (
    bucket TEXT NOT NULL, location TEXT NOT NULL, layer INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('listing', 'listed', 'settled')),
    metadata_location TEXT,
    PRIMARY KEY (bucket, location, layer)
) WITHOUT ROWID;
CREATE TABLE inherited_files (
    bucket TEXT NOT NULL, location TEXT NOT NULL, layer INTEGER NOT NULL, key TEXT NOT NULL,
    PRIMARY KEY (bucket, location, layer, key),
    FOREIGN KEY (bucket, location, layer) REFERENCES inherited_layers
        ON DELETE CASCADE ON UPDATE CASCADE
) WITHOUT ROWID;

-- Dropped tables. `restored_to` is the location that a restore under way is filling.
CREATE TABLE trash (
    id INTEGER PRIMARY KEY,
    state TEXT NOT NULL CHECK (state IN ('filling', 'kept', 'restoring')),
    restored_to TEXT CHECK ((restored_to NOTNULL) = (state = 'restoring')),
    dropped INTEGER NOT NULL, files INTEGER NOT NULL, bytes INTEGER NOT NULL,
    bucket TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL,
    location TEXT NOT NULL, properties TEXT, metadata_location TEXT,
    bucket_format TEXT, namespace_properties TEXT
);
CREATE TABLE trash_notes (
    id INTEGER PRIMARY KEY REFERENCES trash ON DELETE CASCADE,
    table_id TEXT, created_millis INTEGER, revision INTEGER NOT NULL CHECK (revision >= 0),
    tags TEXT NOT NULL CHECK (json_type(tags) = 'object'),
    policy TEXT,
    encryption TEXT CHECK (json_type(encryption) = 'object'),
    compaction TEXT CHECK (json_type(compaction) = 'object'),
    expiry TEXT CHECK (json_type(expiry) = 'object'),
    orphans TEXT CHECK (json_type(orphans) = 'object')
);
CREATE TABLE trash_former_locations (
    id INTEGER NOT NULL REFERENCES trash ON DELETE CASCADE,
    sequence INTEGER NOT NULL, location TEXT NOT NULL,
    PRIMARY KEY (id, sequence)
) WITHOUT ROWID;

-- Format 2 kept all this as JSON, in rows of `settings` that were named `bucket <bucket>` and
-- `<kind> s3://<bucket>/<location>`.
CREATE TEMP TABLE notes AS
    SELECT kind, substr(url, 1, instr(url, '/') - 1) AS bucket,
           substr(url, instr(url, '/') + 1) AS location, value AS note
    FROM (SELECT substr(name, 1, instr(name, ' ') - 1) AS kind,
                 substr(name, instr(name, '://') + 3) AS url, value
          FROM settings WHERE name GLOB '* s3://*');
CREATE TEMP TABLE moves AS
    SELECT bucket, place.value AS location, notes.location AS successor, place.key AS sequence,
           note ->> 'id' AS table_id
    FROM notes, json_each(note, '$.former') AS place WHERE kind = 'place';

INSERT OR REPLACE INTO former_locations
    SELECT notes.bucket, notes.location, successor, coalesce(sequence, 0),
           successor NOTNULL AND note ->> 'dropped_nanos' ISNULL
    FROM notes LEFT JOIN moves ON moves.bucket = notes.bucket AND moves.location = notes.location
        AND table_id = note ->> 'part_of' AND successor != notes.location
    WHERE kind = 'place' AND note ->> 'part_of' NOTNULL;
INSERT INTO inherited_layers
    SELECT bucket, location, layer.key, 'settled', layer.value ->> 'metadata_location'
    FROM notes, json_each(note) AS layer WHERE kind = 'found';
INSERT INTO inherited_files
    SELECT bucket, location, layer.key, file.value
    FROM notes, json_each(note) AS layer, json_each(layer.value, '$.keys') AS file
    WHERE kind = 'found';

INSERT INTO server_key SELECT 0, value FROM settings WHERE name = 'server key';
INSERT INTO bucket_settings
    SELECT bucket, note ->> 'versioning', coalesce(note ->> 'has_object_lock', FALSE),
           nullif(note -> '$.default_retention', 'null'), nullif(note -> '$.lifecycle', 'null'),
           note ->> 'policy', nullif(note -> '$.public_access_block', 'null'),
           coalesce(note -> 'tags', '{}'), note ->> 'ownership',
           nullif(note -> '$.encryption', 'null'), coalesce(note ->> 'has_table_policies', FALSE),
           coalesce(note -> '$.tables.tags', '{}'), note ->> '$.tables.policy',
           nullif(note -> '$.tables.encryption', 'null'),
           nullif(note -> '$.tables.compaction', 'null'),
           nullif(note -> '$.tables.expiry', 'null'),
           nullif(note -> '$.tables.orphans', 'null'), 'private', NULL
    FROM (SELECT substr(name, 8) AS bucket, value AS note FROM settings WHERE name GLOB 'bucket *');
INSERT INTO table_notes
    SELECT bucket, location, note ->> 'id', note ->> 'created_millis',
           coalesce(note ->> 'revision', 0),
           coalesce(note -> '$.settings.tags', '{}'), note ->> '$.settings.policy',
           nullif(note -> '$.settings.encryption', 'null'),
           nullif(note -> '$.settings.compaction', 'null'),
           nullif(note -> '$.settings.expiry', 'null'),
           nullif(note -> '$.settings.orphans', 'null'),
           note ->> 'dropped_nanos', note ->> 'last_name'
    FROM notes WHERE kind = 'place';
INSERT INTO staged_creates
    SELECT bucket, location, note ->> 'table', note ->> 'at_millis' FROM notes WHERE kind = 'staged';
INSERT INTO written_marks SELECT bucket, location FROM notes WHERE kind = 'written';
-- A create is staged in a namespace.
INSERT INTO buckets_to_upgrade
    SELECT bucket FROM namespaces EXCEPT SELECT name FROM buckets WHERE format = 'LANCE';

DROP TABLE settings;
DROP TABLE temp.notes;
DROP TABLE temp.moves;
