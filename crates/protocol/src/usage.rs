//! Tokens, money and their limits.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::typed::number;

/// What model calls consumed. A resumed conversation reports only what is new.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Input that was not read from a cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// The sum of the known costs; null when none is known.
    pub cost_usd: Option<f64>,
    /// Some of the tokens have no known price, so `cost_usd` is a lower bound.
    pub cost_incomplete: bool,
    /// Some of the cost is what a subscription's use would have cost through the API.
    pub cost_estimated: bool,
}

impl Usage {
    /// The tokens that count against a budget: cache reads do not.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    fn is_unpriced(&self) -> bool {
        self.cost_incomplete || (self.cost_usd.is_none() && self.tokens() > 0)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost_incomplete = self.is_unpriced() || other.is_unpriced();
        self.cost_estimated |= other.cost_estimated;
        self.cost_usd = [self.cost_usd, other.cost_usd].into_iter().flatten().reduce(|a, b| a + b);
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// Limits on agent work. Reaching one pauses and asks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    #[serde(deserialize_with = "number")]
    pub usd: Option<f64>,
    #[serde(deserialize_with = "number")]
    pub tokens: Option<u64>,
    /// Tasks that call a model; commands are free.
    #[serde(deserialize_with = "number")]
    pub tasks: Option<u32>,
}

impl Budget {
    /// Says which limit `usage` and `tasks` have reached, if any.
    pub fn reached(&self, usage: &Usage, tasks: u32) -> Option<String> {
        let cost = usage.cost_usd.unwrap_or(0.0);
        let money = self.usd.filter(|limit| cost >= *limit).map(|limit| format!("${cost:.2} of ${limit:.2}"));
        let tokens = self.tokens.filter(|limit| usage.tokens() >= *limit);
        money.or_else(|| tokens.map(|limit| format!("{} of {limit} tokens", usage.tokens()))).or_else(|| {
            self.tasks.filter(|limit| tasks >= *limit).map(|limit| format!("{tasks} of {limit} agent tasks"))
        })
    }
}
