//! The bodies of requests and answers. Objects of Ironic and Heat keep the fields that are not named here
//! in `other`, so that printing one loses nothing.

mod access;
mod heat;
mod ironic;
mod native;

pub use access::{AuditLine, AuditPage, NewToken};
pub use heat::{
    Output, Resource, Sources, Stack, StackCreated, StackEvent, StackLink, StackRequest, Tags, Unmentioned,
};
pub use ironic::{
    CleanStep, ConfigDrive, NewPort, Node, Port, PowerRequest, PowerTarget, ProvisionRequest, StepInterface,
    StepName, Verb,
};
pub use native::{Enrolment, ImageUpload, ImportOptions, NetworkView, ServerProgress, TimelineEvent};
