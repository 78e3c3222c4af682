//! All SQL, for SQLite and PostgreSQL, and secrets at rest.
