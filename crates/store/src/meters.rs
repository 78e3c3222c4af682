//! What Prometheus is told. Every event and every operation passes through the store, so they are counted here.

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts};

use crate::health::soon;
use crate::query::Query;
use crate::row::{Columns, text};
use crate::{Error, Lease, Reader, Store, Writer};

/// From a power command to the erasure of a large disk.
const SECONDS: [f64; 12] = [1., 5., 15., 30., 60., 120., 300., 600., 1200., 3600., 14_400., 86_400.];
const VALID: &str = "the metric's names are constants";

/// A gauge that one query fills. The query's columns are the labels, and the count as `n`.
struct Census {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
    query: &'static str,
}

const CENSUSES: [Census; 5] = [
    Census {
        name: "undercroft_nodes",
        help: "Nodes, by provision state, power state and maintenance.",
        labels: &["state", "power", "maintenance"],
        query: "SELECT state, COALESCE(power, 'unknown') AS power,
                       CASE maintenance WHEN 0 THEN 'false' ELSE 'true' END AS maintenance, COUNT(*) AS n
                FROM node GROUP BY 1, 2, 3",
    },
    Census {
        name: "undercroft_stacks",
        help: "Stacks that are not deleted, by status.",
        labels: &["status"],
        query: "SELECT status, COUNT(*) AS n FROM stack WHERE sealed_definition IS NOT NULL GROUP BY 1",
    },
    Census {
        name: "undercroft_operations_in_progress",
        help: "Operations on nodes and on stacks that are under way.",
        labels: &["subject"],
        query: "SELECT kind AS subject, COUNT(*) AS n FROM operation GROUP BY 1",
    },
    Census {
        name: "undercroft_images",
        help: "Imported images.",
        labels: &[],
        query: "SELECT COUNT(*) AS n FROM image",
    },
    Census {
        name: "undercroft_servers",
        help: "The site's servers, by whether they hold a lease.",
        labels: &["alive"],
        query: "SELECT CASE WHEN term IS NULL THEN 'false' ELSE 'true' END AS alive, COUNT(*) AS n
                FROM server GROUP BY 1",
    },
];

/// Counts since this process started.
pub(crate) struct Meters {
    pub(crate) events: IntCounterVec,
    pub(crate) dropped_events: IntCounter,
    operations: HistogramVec,
}

impl Default for Meters {
    fn default() -> Self {
        let events = Opts::new("undercroft_events_total", "Timeline events, by kind and severity.");
        let dropped = "Timeline events that were lost, because the database was too slow or failed.";
        let operations =
            HistogramOpts::new("undercroft_operation_duration_seconds", "Operations, from request to end.");
        let labels = ["subject", "operation", "outcome"];
        Self {
            events: IntCounterVec::new(events, &["kind", "severity"]).expect(VALID),
            dropped_events: IntCounter::new("undercroft_events_dropped_total", dropped).expect(VALID),
            operations: HistogramVec::new(operations.buckets(SECONDS.into()), &labels).expect(VALID),
        }
    }
}

impl Store {
    /// The counts of events and operations. They need no database.
    pub fn meters(&self) -> [Box<dyn Collector>; 3] {
        let Meters { events, dropped_events, operations } = &*self.meters;
        [Box::new(events.clone()), Box::new(dropped_events.clone()), Box::new(operations.clone())]
    }

    /// What the database holds now. It counts rows, and opens no sealed value.
    pub async fn census(&self) -> Result<Vec<IntGaugeVec>, Error> {
        soon(async {
            let (mut reader, mut gauges) = (self.read_pooled().await?, Vec::new());
            for census in &CENSUSES {
                gauges.push(census.take(&mut reader).await?);
            }
            Ok(gauges)
        })
        .await
    }
}

impl Census {
    async fn take(&self, reader: &mut Reader) -> Result<IntGaugeVec, Error> {
        let gauge = IntGaugeVec::new(Opts::new(self.name, self.help), self.labels).expect(VALID);
        for row in reader.all(Query::new(self.query)).await? {
            let values = self.labels.iter().map(|label| row.text(label)).collect::<Result<Vec<_>, _>>()?;
            gauge.with_label_values(&values).set(row.number("n")?);
        }
        Ok(gauge)
    }
}

impl Writer {
    /// Ends an operation that has run its course, and counts it under `name`.
    pub async fn conclude_operation(
        &mut self,
        lease: Lease,
        name: &'static str,
        failed: bool,
    ) -> Result<(), Error> {
        let query = Query::new("SELECT kind, started_at FROM operation WHERE subject_id = $1");
        let row = self.first(query.bind(text(lease.subject))).await?;
        self.end_operation(lease).await?;
        if let Some(row) = row {
            let seconds = Timestamp::now().duration_since(row.time("started_at")?).as_secs_f64().max(0.);
            let (subject, outcome) = (row.text("kind")?, if failed { "failure" } else { "success" });
            self.store
                .meters
                .operations
                .with_label_values(&[subject.as_str(), name, outcome])
                .observe(seconds);
        }
        Ok(())
    }
}
