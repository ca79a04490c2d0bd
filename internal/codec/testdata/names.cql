CREATE TYPE IF NOT EXISTS "inner_t" (
  "x" bigint
);

CREATE TYPE IF NOT EXISTS "date_t" (
  "http_status" bigint,
  "user_ids" bigint,
  "a2_b" bigint,
  "счёт" bigint,
  "id" bigint,
  "id_2" bigint,
  "inner" frozen<"inner_t">
);

CREATE TYPE IF NOT EXISTS "none_t" (
  "empty" boolean
);

CREATE TYPE IF NOT EXISTS "list_t" (
  "x" bigint
);

CREATE TYPE IF NOT EXISTS "spot_t" (
  "x" bigint,
  "y" bigint
);

CREATE TYPE IF NOT EXISTS "page_point_t" (
  "items" frozen<list<frozen<tuple<frozen<"spot_t">>>>>,
  "next" text
);

CREATE TYPE IF NOT EXISTS "tree_t" (
  "label" text,
  "kids" frozen<list<frozen<tuple<blob>>>>
);

CREATE TYPE IF NOT EXISTS "all_t" (
  "date" frozen<"date_t">,
  "none" frozen<"none_t">,
  "tagged" frozen<"list_t">,
  "page" frozen<"page_point_t">,
  "tree" frozen<"tree_t">,
  "any" blob
);

CREATE TYPE IF NOT EXISTS "names_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"all_t">
);

CREATE TABLE IF NOT EXISTS "names" (
  "part" blob,
  "row" blob,
  "cell" frozen<"names_cell_t">,
  PRIMARY KEY ("part", "row")
);
