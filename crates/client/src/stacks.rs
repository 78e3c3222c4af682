//! One method for each route of stacks. A stack is named by its name or its UUID.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use undercroft_model::Plan;
use uuid::Uuid;

use crate::wire::{Resource, ServerProgress, Stack, StackCreated, StackEvent, StackRequest, Unmentioned};
use crate::{Client, Error};

/// The project in Heat's URLs. Stacks are shared by all projects.
const PROJECT: &str = "admin";
const EVERY_DEPTH: [(&str, &str); 1] = [("nested_depth", "MAX")];

impl Unmentioned {
    fn method(self) -> Method {
        match self {
            Self::Keep => Method::PATCH,
            Self::Forget => Method::PUT,
        }
    }
}

impl Client {
    fn heat(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request(method, &[&["orchestration", "v1", PROJECT, "stacks"], path].concat())
    }

    /// Oldest first.
    pub async fn stacks(&self) -> Result<Vec<Stack>, Error> {
        self.fetch(self.heat(Method::GET, &[]).query(&[("sort_dir", "asc")]), "/stacks").await
    }

    pub async fn stack(&self, stack: &str) -> Result<Stack, Error> {
        self.fetch(self.heat(Method::GET, &[stack]), "/stack").await
    }

    pub async fn plan_stack(&self, request: &StackRequest) -> Result<Plan, Error> {
        self.plan(self.heat(Method::POST, &["preview"]).json(request)).await
    }

    pub async fn create_stack(&self, request: &StackRequest) -> Result<StackCreated, Error> {
        self.fetch(self.heat(Method::POST, &[]).json(request), "").await
    }

    pub async fn plan_update(
        &self,
        stack: &str,
        request: &StackRequest,
        rest: Unmentioned,
    ) -> Result<Plan, Error> {
        self.plan(self.heat(rest.method(), &[stack, "preview"]).json(request)).await
    }

    /// Starts the update, and returns the plan that it follows.
    pub async fn update_stack(
        &self,
        stack: &str,
        request: &StackRequest,
        rest: Unmentioned,
    ) -> Result<Plan, Error> {
        self.plan(self.heat(rest.method(), &[stack]).json(request)).await
    }

    /// Skips Heat's view of the plan, which is as long again.
    async fn plan(&self, request: RequestBuilder) -> Result<Plan, Error> {
        #[derive(serde::Deserialize)]
        struct Answer {
            plan: Plan,
        }
        Ok(self.fetch_whole::<Answer>(request).await?.plan)
    }

    pub async fn delete_stack(&self, stack: &str) -> Result<(), Error> {
        self.call(self.heat(Method::DELETE, &[stack])).await
    }

    /// Those of nested stacks too.
    pub async fn resources(&self, stack: &str) -> Result<Vec<Resource>, Error> {
        self.fetch(self.heat(Method::GET, &[stack, "resources"]).query(&EVERY_DEPTH), "/resources").await
    }

    pub async fn resource_metadata(&self, stack: &str, path: &str) -> Result<Value, Error> {
        self.fetch(self.heat(Method::GET, &[stack, "resources", path, "metadata"]), "/metadata").await
    }

    /// The events after `marker`, oldest first, with those of nested stacks.
    pub async fn stack_events(&self, stack: &str, marker: Option<Uuid>) -> Result<Vec<StackEvent>, Error> {
        let request = self.heat(Method::GET, &[stack, "events"]).query(&EVERY_DEPTH);
        self.fetch(request.query(&[("marker", marker)]), "/events").await
    }

    /// The marker after which only what happens from now on is listed.
    pub async fn last_stack_event(&self, stack: &str) -> Result<Option<Uuid>, Error> {
        let request = self.heat(Method::GET, &[stack, "events"]).query(&EVERY_DEPTH);
        self.fetch(request.query(&[("sort_dir", "desc"), ("limit", "1")]), "/events/0/id").await
    }

    pub async fn stack_progress(&self, stack: &str) -> Result<Vec<ServerProgress>, Error> {
        self.fetch(self.native(Method::GET, &["stacks", stack, "servers"]), "/servers").await
    }
}
