//! The API's wire types and a typed client.
