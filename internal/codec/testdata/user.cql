CREATE TYPE IF NOT EXISTS "anonymous_t" (
  "empty" boolean
);

CREATE TYPE IF NOT EXISTS "registered_t" (
  "id" bigint,
  "name" text
);

CREATE TYPE IF NOT EXISTS "moderator_t" (
  "id" bigint,
  "forums" frozen<list<text>>
);

CREATE TYPE IF NOT EXISTS "admin_t" (
  "token" text
);

CREATE TYPE IF NOT EXISTS "user_t" (
  "anonymous" frozen<"anonymous_t">,
  "registered" frozen<"registered_t">,
  "moderator" frozen<"moderator_t">,
  "admin" frozen<"admin_t">
);

CREATE TYPE IF NOT EXISTS "get_user_cell_t" (
  "layout" bigint,
  "answered_us" bigint,
  "checksum" int,
  "sealed" blob,
  "value" frozen<"user_t">
);

CREATE TABLE IF NOT EXISTS "get_user" (
  "part" blob,
  "row" blob,
  "cell" frozen<"get_user_cell_t">,
  PRIMARY KEY ("part", "row")
);
