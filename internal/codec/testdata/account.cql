CREATE TYPE IF NOT EXISTS "registered_t" (
  "id" bigint,
  "name" text
);

CREATE TYPE IF NOT EXISTS "lastgood_time_t" (
  "at" timestamp,
  "nanos" int,
  "utc_offset" int,
  "zone" text
);

CREATE TYPE IF NOT EXISTS "financial_data_t" (
  "balance" varint,
  "updated" frozen<"lastgood_time_t">
);

CREATE TYPE IF NOT EXISTS "account_t" (
  "id" uuid,
  "tags" frozen<list<text>>,
  "user" frozen<"registered_t">,
  "financial" frozen<"financial_data_t">
);

CREATE TYPE IF NOT EXISTS "get_account_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"account_t">
);

CREATE TABLE IF NOT EXISTS "get_account" (
  "part" blob,
  "row" blob,
  "cell" frozen<"get_account_cell_t">,
  PRIMARY KEY ("part", "row")
);
