CREATE TABLE entry (
    task TEXT COLLATE "C" NOT NULL,
    n BIGINT NOT NULL,
    is_contract BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (task, n)
);

-- A blob exists once its whole upload has arrived and matches its hash.
CREATE TABLE blob (
    sha256 TEXT COLLATE "C" PRIMARY KEY,
    upload TEXT COLLATE "C" NOT NULL,
    bytes BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE blob_chunk (
    upload TEXT COLLATE "C" NOT NULL,
    start BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (upload, start)
);

CREATE TABLE bundle (
    commit_id TEXT COLLATE "C" PRIMARY KEY,
    sha256 TEXT COLLATE "C" NOT NULL
);
