PRAGMA application_id = 1397512004;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO "notes" VALUES('books',X'7B2274696D655F756E6974223A22686F7572222C2274696D65223A313839333435393630303030303030302E302C226163636F756E7473223A7B2261223A7B2270726F666974223A31342E352C226465636973696F6E73223A7B2261646D6974746564223A332C226361706163697479223A317D7D7D7D');
CREATE TABLE slices (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, request TEXT NOT NULL, arrival REAL NOT NULL,
    answer TEXT NOT NULL, status TEXT NOT NULL, decision TEXT,
    start REAL, end REAL, profit REAL NOT NULL, fee REAL NOT NULL, margin REAL NOT NULL, holds TEXT
);
INSERT INTO "slices" VALUES(1,'short','{"id":"short","class":"a","duration":0.5}',1.893456e+15,'{"id":"short","class":"a","tenant":null,"status":"active","arrival":"2030-01-01T00:00:00.000000Z","decision_time":"2030-01-01T00:00:00.000000Z","start":"2030-01-01T00:00:00.000000Z","end":"2030-01-01T00:30:00.000000Z","reason":null,"profit":1.5,"extras":[],"nodes":{"main":"pool"},"paths":[],"earns":null,"displaces":null}','ended',NULL,1.893456e+15,1.8934578e+15,1.5,1.0,1.0,'[["node","pool","cpu",1.0]]');
INSERT INTO "slices" VALUES(2,'open','{"id":"open","class":"a"}',1.893456e+15,'{"id":"open","class":"a","tenant":null,"status":"active","arrival":"2030-01-01T00:00:00.000000Z","decision_time":"2030-01-01T00:00:00.000000Z","start":"2030-01-01T00:00:00.000000Z","end":null,"reason":null,"profit":2.0,"extras":[],"nodes":{"main":"pool"},"paths":[],"earns":null,"displaces":null}','active',NULL,1.893456e+15,NULL,2.0,1.0,1.0,'[["node","pool","cpu",1.0]]');
INSERT INTO "slices" VALUES(3,'late','{"id":"late","class":"a"}',1.893456e+15,'{"id":"late","class":"a","tenant":null,"status":"rejected","arrival":"2030-01-01T00:00:00.000000Z","decision_time":"2030-01-01T00:00:00.000000Z","start":null,"end":null,"reason":"capacity","profit":0.0,"extras":[],"nodes":{},"paths":[],"earns":null,"displaces":null}','rejected',NULL,NULL,NULL,0.0,0.0,0.0,NULL);
INSERT INTO "slices" VALUES(4,'long','{"id":"long","class":"a","duration":10.0}',1.8934596e+15,'{"id":"long","class":"a","tenant":null,"status":"active","arrival":"2030-01-01T01:00:00.000000Z","decision_time":"2030-01-01T01:00:00.000000Z","start":"2030-01-01T01:00:00.000000Z","end":"2030-01-01T11:00:00.000000Z","reason":null,"profit":11.0,"extras":[],"nodes":{"main":"pool"},"paths":[],"earns":null,"displaces":null}','active',NULL,1.8934596e+15,1.8934956e+15,11.0,1.0,1.0,'[["node","pool","cpu",1.0]]');
CREATE INDEX by_status ON slices (status);
CREATE INDEX by_end ON slices (end) WHERE status = 'active' AND end IS NOT NULL;
COMMIT;
