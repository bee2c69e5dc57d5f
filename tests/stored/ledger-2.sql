PRAGMA application_id = 1397512004;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO "notes" VALUES('books',X'7B2274696D655F756E6974223A22686F7572222C2274696D65223A313839333435393630303030303030302E302C22636C6F636B223A7B22626F6F745F6964223A2273696D756C61746564222C226F6666736574223A302E302C22736B6577223A302E307D2C226163636F756E7473223A7B2261223A7B2270726F666974223A32302E302C226465636973696F6E73223A7B2261646D6974746564223A337D2C226D6F766564223A302C22707265656D70746564223A312C2264726F70706564223A302C2270656E616C74696573223A332E307D2C22757267656E74223A7B2270726F666974223A322E302C226465636973696F6E73223A7B2261646D6974746564223A317D2C226D6F766564223A302C22707265656D70746564223A302C2264726F70706564223A302C2270656E616C74696573223A302E307D7D7D');
CREATE TABLE outages (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, request TEXT NOT NULL, answer TEXT NOT NULL,
    status TEXT NOT NULL, start REAL NOT NULL, end REAL, effects TEXT NOT NULL
);
INSERT INTO "outages" VALUES(1,'upgrade','{"id":"upgrade","node":"pool","start":"2030-01-01T06:00:00Z","end":"2030-01-01T07:00:00Z"}','{"id":"upgrade","node":"pool","link":null,"status":"planned","start":"2030-01-01T06:00:00.000000Z","end":"2030-01-01T07:00:00.000000Z","moved":[],"ended":[],"at_risk":["resized"]}','planned',1893477600000000.0,1893481200000000.0,'{"moved":[],"ended":[],"at_risk":["resized"]}');
CREATE TABLE slices (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, request TEXT NOT NULL, arrival REAL NOT NULL,
    answer TEXT NOT NULL, status TEXT NOT NULL, decision TEXT,
    start REAL, end REAL, profit REAL NOT NULL, fee REAL NOT NULL, margin REAL NOT NULL, holds TEXT
, sequence_number INTEGER, scale REAL NOT NULL DEFAULT 1.0, adjustment REAL NOT NULL DEFAULT 0.0, end_reason TEXT);
INSERT INTO "slices" VALUES(1,'resized','{"id":"resized","class":"a","duration":10.0}',1893456000000000.0,'{"id":"resized","class":"a","tenant":null,"status":"active","arrival":"2030-01-01T00:00:00.000000Z","decision_time":"2030-01-01T00:00:00.000000Z","start":"2030-01-01T00:00:00.000000Z","end":"2030-01-01T10:00:00.000000Z","end_reason":null,"scale":1.0,"reason":null,"profit":11.0,"extras":[],"nodes":{"main":"pool"},"paths":[],"preempted":[],"earns":null,"displaces":null}','active',NULL,1893456000000000.0,1893492000000000.0,20.0,1.0,2.0,'[["node","pool","cpu",2.0,0]]',0,2.0,-1.0,NULL);
INSERT INTO "slices" VALUES(2,'victim','{"id":"victim","class":"a","duration":2.0}',1893456000000000.0,'{"id":"victim","class":"a","tenant":null,"status":"active","arrival":"2030-01-01T00:00:00.000000Z","decision_time":"2030-01-01T00:00:00.000000Z","start":"2030-01-01T00:00:00.000000Z","end":"2030-01-01T02:00:00.000000Z","end_reason":null,"scale":1.0,"reason":null,"profit":3.0,"extras":[],"nodes":{"main":"pool"},"paths":[],"preempted":[],"earns":null,"displaces":null}','ended',NULL,1893456000000000.0,1893459600000000.0,-2.0,1.0,1.0,'[["node","pool","cpu",1.0,0]]',1,1.0,0.0,'preempted');
INSERT INTO "slices" VALUES(3,'urgent','{"id":"urgent","class":"urgent","duration":1.0,"scale":2.0}',1893459600000000.0,'{"id":"urgent","class":"urgent","tenant":null,"status":"active","arrival":"2030-01-01T01:00:00.000000Z","decision_time":"2030-01-01T01:00:00.000000Z","start":"2030-01-01T01:00:00.000000Z","end":"2030-01-01T02:00:00.000000Z","end_reason":null,"scale":2.0,"reason":null,"profit":2.0,"extras":[],"nodes":{"main":"pool"},"paths":[],"preempted":["victim"],"earns":null,"displaces":null}','active',NULL,1893459600000000.0,1893463200000000.0,2.0,2.0,0.0,'[["node","pool","cpu",2.0,0]]',2,2.0,0.0,NULL);
INSERT INTO "slices" VALUES(4,'booked','{"id":"booked","class":"a","tenant":"acme","start":"2030-01-01T03:00:00Z","end":"2030-01-01T04:00:00Z"}',1893459600000000.0,'{"id":"booked","class":"a","tenant":"acme","status":"reserved","arrival":"2030-01-01T01:00:00.000000Z","decision_time":"2030-01-01T01:00:00.000000Z","start":"2030-01-01T03:00:00.000000Z","end":"2030-01-01T04:00:00.000000Z","end_reason":null,"scale":1.0,"reason":null,"profit":2.0,"extras":[],"nodes":{"main":"pool"},"paths":[],"preempted":[],"earns":null,"displaces":null}','reserved',NULL,1893466800000000.0,1893470400000000.0,2.0,1.0,1.0,'[["node","pool","cpu",1.0,0]]',3,1.0,0.0,NULL);
CREATE INDEX by_status ON slices (status);
CREATE INDEX by_end ON slices (end) WHERE status = 'active' AND end IS NOT NULL;
CREATE INDEX by_start ON slices (start) WHERE status = 'reserved';
CREATE INDEX by_tenant ON slices (json_extract(request, '$.tenant')) WHERE json_extract(request, '$.tenant') NOT NULL;
CREATE INDEX reserved_by_tenant ON slices (json_extract(request, '$.tenant')) WHERE status = 'reserved';
CREATE INDEX outages_by_status ON outages (status);
COMMIT;
