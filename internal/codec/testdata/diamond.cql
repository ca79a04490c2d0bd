CREATE TYPE IF NOT EXISTS "product_t" (
  "id" bigint,
  "name" text
);

CREATE TYPE IF NOT EXISTS "user_offers_t" (
  "offers" frozen<map<text, frozen<"product_t">>>
);

CREATE TYPE IF NOT EXISTS "user_products_t" (
  "products" frozen<list<frozen<"product_t">>>
);

CREATE TYPE IF NOT EXISTS "user_info_t" (
  "offers" frozen<"user_offers_t">,
  "products" frozen<"user_products_t">
);

CREATE TYPE IF NOT EXISTS "user_info_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"user_info_t">
);

CREATE TABLE IF NOT EXISTS "user_info" (
  "part" blob,
  "row" blob,
  "cell" frozen<"user_info_cell_t">,
  PRIMARY KEY ("part", "row")
);

CREATE TYPE IF NOT EXISTS "user_offers_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"user_offers_t">
);

CREATE TABLE IF NOT EXISTS "user_offers" (
  "part" blob,
  "row" blob,
  "cell" frozen<"user_offers_cell_t">,
  PRIMARY KEY ("part", "row")
);

CREATE TYPE IF NOT EXISTS "user_products_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"user_products_t">
);

CREATE TABLE IF NOT EXISTS "user_products" (
  "part" blob,
  "row" blob,
  "cell" frozen<"user_products_cell_t">,
  PRIMARY KEY ("part", "row")
);

CREATE TYPE IF NOT EXISTS "product_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"product_t">
);

CREATE TABLE IF NOT EXISTS "product" (
  "part" blob,
  "row" blob,
  "cell" frozen<"product_cell_t">,
  PRIMARY KEY ("part", "row")
);
