CREATE TYPE IF NOT EXISTS "offer_t" (
  "title" text,
  "rate" double,
  "valid_until" date
);

CREATE TYPE IF NOT EXISTS "get_offer_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"offer_t">
);

CREATE TABLE IF NOT EXISTS "get_offer" (
  "part" blob,
  "row" blob,
  "cell" frozen<"get_offer_cell_t">,
  PRIMARY KEY ("part", "row")
);
