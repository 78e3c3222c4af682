//! The same cases on SQLite and on PostgreSQL.
#![cfg(test)]

mod cases;
mod cluster;
mod postgres;
mod upkeep;

use cases::*;
use upkeep::*;

macro_rules! on_both {
    ($($case:ident),* $(,)?) => {
        mod on_sqlite {
            $(#[tokio::test]
            async fn $case() {
                let dir = tempfile::tempdir().unwrap();
                crate::$case(&format!("sqlite://{}/db?mode=rwc", dir.path().display())).await;
            })*
        }

        mod on_postgres {
            $(#[tokio::test]
            async fn $case() {
                let server = crate::postgres::Server::start();
                crate::$case(&server.url()).await;
            })*
        }
    };
}

on_both!(
    nodes_come_back_whole_after_reopening,
    names_macs_bmcs_and_addresses_are_unique,
    an_allocation_ends_with_its_instance_and_a_port_group_with_its_node,
    a_revocation_and_the_audit_trail_reach_every_server,
    secrets_are_sealed_under_the_site_key,
    a_lease_ends_when_its_work_is_claimed_again,
    writers_in_two_processes_take_turns,
    a_database_is_examined_and_counted,
    catalog_and_timeline_keep_their_order,
    a_deleted_stack_frees_its_name_and_keeps_its_events,
    a_site_moves_into_an_empty_database_and_out_again,
    every_column_of_every_table_is_restored,
    digests_are_found_in_every_record_but_not_in_history,
    a_new_key_opens_everything_and_keeps_the_tokens_in_use,
    a_newer_database_is_refused,
    old_history_goes_but_not_a_nodes_latest_operation,
);
