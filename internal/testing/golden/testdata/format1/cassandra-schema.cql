CREATE TYPE IF NOT EXISTS "golden"."http_response_t" (
  "status" smallint,
  "header" blob,
  "body" blob,
  "vary" blob
);
CREATE TYPE IF NOT EXISTS "golden"."lastgood_time_t" (
  "at" timestamp,
  "nanos" int,
  "utc_offset" int,
  "zone" text
);
CREATE TYPE IF NOT EXISTS "golden"."term_t" (
  "text" text,
  "required" boolean
);
CREATE TYPE IF NOT EXISTS "golden"."offer_t" (
  "title" text,
  "rate" double,
  "limit" varint,
  "valid" frozen<"lastgood_time_t">,
  "notice" bigint,
  "issuer" inet,
  "terms" frozen<list<frozen<"term_t">>>,
  "labels" frozen<map<text, int>>,
  "regions" frozen<set<text>>,
  "logo" blob,
  "better" blob
);
CREATE TYPE IF NOT EXISTS "golden"."payment_t" (
  "at" frozen<"lastgood_time_t">,
  "cents" bigint
);
CREATE TYPE IF NOT EXISTS "golden"."page_payment_t" (
  "spans" blob,
  "items" frozen<list<frozen<"payment_t">>>
);
CREATE TYPE IF NOT EXISTS "golden"."plain_balances_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" bigint
);
CREATE TYPE IF NOT EXISTS "golden"."plain_offers_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"offer_t">
);
CREATE TYPE IF NOT EXISTS "golden"."plain_payments_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"page_payment_t">
);
CREATE TYPE IF NOT EXISTS "golden"."plain_prices_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" text
);
CREATE TYPE IF NOT EXISTS "golden"."plain_web_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"http_response_t">
);
CREATE TYPE IF NOT EXISTS "golden"."sealed_balances_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" bigint
);
CREATE TYPE IF NOT EXISTS "golden"."sealed_offers_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"offer_t">
);
CREATE TYPE IF NOT EXISTS "golden"."sealed_payments_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"page_payment_t">
);
CREATE TYPE IF NOT EXISTS "golden"."sealed_prices_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" text
);
CREATE TYPE IF NOT EXISTS "golden"."sealed_web_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"http_response_t">
);
CREATE TABLE IF NOT EXISTS "golden"."lastgood_catalog" (
  "part" blob,
  "row" blob,
  "cell" blob,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."plain_balances" (
  "part" blob,
  "row" blob,
  "cell" frozen<"plain_balances_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."plain_offers" (
  "part" blob,
  "row" blob,
  "cell" frozen<"plain_offers_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."plain_payments" (
  "part" blob,
  "row" blob,
  "cell" frozen<"plain_payments_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."plain_prices" (
  "part" blob,
  "row" blob,
  "cell" frozen<"plain_prices_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."plain_web" (
  "part" blob,
  "row" blob,
  "cell" frozen<"plain_web_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."sealed_balances" (
  "part" blob,
  "row" blob,
  "cell" frozen<"sealed_balances_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."sealed_offers" (
  "part" blob,
  "row" blob,
  "cell" frozen<"sealed_offers_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."sealed_payments" (
  "part" blob,
  "row" blob,
  "cell" frozen<"sealed_payments_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."sealed_prices" (
  "part" blob,
  "row" blob,
  "cell" frozen<"sealed_prices_cell_t">,
  PRIMARY KEY ("part", "row")
);
CREATE TABLE IF NOT EXISTS "golden"."sealed_web" (
  "part" blob,
  "row" blob,
  "cell" frozen<"sealed_web_cell_t">,
  PRIMARY KEY ("part", "row")
);
