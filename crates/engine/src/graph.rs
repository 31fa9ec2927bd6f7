//! The shape of a plan, and who judges whom.

use std::collections::{HashMap, HashSet};

use muster_formats::graph::{GraphError, resolve};
use muster_protocol::SubtaskSpec;

/// Subtasks are named by their position.
#[derive(Debug, Clone, Default)]
pub(crate) struct Graph {
    pub dependencies: Vec<Vec<usize>>,
    pub dependents: Vec<Vec<usize>>,
    /// Each subtask after its dependencies.
    pub order: Vec<usize>,
    positions: HashMap<String, usize>,
    verifier: Vec<bool>,
}

impl Graph {
    pub fn new<'a>(specs: impl Iterator<Item = &'a SubtaskSpec> + Clone) -> Result<Self, GraphError> {
        let nodes: Vec<_> = specs.clone().map(|spec| (spec.key.as_str(), spec.depends_on.as_slice())).collect();
        let resolved = resolve(&nodes)?;
        let mut dependents = vec![Vec::new(); nodes.len()];
        for (at, dependencies) in resolved.dependencies.iter().enumerate() {
            for &dependency in dependencies {
                dependents[dependency].push(at);
            }
        }
        Ok(Self {
            dependencies: resolved.dependencies,
            dependents,
            order: resolved.order,
            positions: nodes.iter().enumerate().map(|(at, node)| (node.0.to_owned(), at)).collect(),
            verifier: specs.map(SubtaskSpec::is_verifier).collect(),
        })
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.positions.get(key).copied()
    }

    /// Whether a verifier's view, on its way up the graph, goes on from `from` to its dependency `to`. It stops at
    /// another verifier, unless it comes from one that depends on verifiers alone.
    fn sees(&self, from: usize, to: usize) -> bool {
        !self.verifier[to] || (self.verifier[from] && self.dependencies[from].iter().all(|&at| self.verifier[at]))
    }

    /// The execute subtasks that `verifier` judges, in plan order.
    pub fn judged_by(&self, verifier: usize) -> Vec<usize> {
        let mut found = reach(verifier, &self.dependencies, |from, to| self.sees(from, to));
        found.retain(|&at| !self.verifier[at]);
        found
    }

    /// The judged subtasks that `verifier` reaches without crossing one that `counts`.
    pub fn nearest_judged(&self, verifier: usize, counts: impl Fn(usize) -> bool) -> Vec<usize> {
        let is_end = |at: usize| !self.verifier[at] && counts(at);
        let mut found = reach(verifier, &self.dependencies, |from, to| !is_end(from) && self.sees(from, to));
        found.retain(|&at| is_end(at));
        found
    }

    /// The verifiers that judge `work`, in plan order.
    pub fn verifiers_of(&self, work: usize) -> Vec<usize> {
        let mut found = reach(work, &self.dependents, |from, to| self.sees(to, from));
        found.retain(|&at| self.verifier[at]);
        found
    }

    /// For each execute subtask, whether a verifier that `matches` judges it. One pass over the whole graph.
    pub fn judged_by_any(&self, matches: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.order.len()];
        for &at in self.order.iter().rev() {
            reached[at] = (self.verifier[at] && matches(at))
                || self.dependents[at].iter().any(|&from| reached[from] && self.sees(from, at));
        }
        reached
    }
}

/// All that `start` leads to along the edges that `follows` allows, sorted.
pub(crate) fn reach(start: usize, edges: &[Vec<usize>], follows: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    let mut seen = HashSet::new();
    let mut stack = vec![start];
    while let Some(from) = stack.pop() {
        stack.extend(edges[from].iter().copied().filter(|&to| follows(from, to) && seen.insert(to)));
    }
    let mut found: Vec<_> = seen.into_iter().collect();
    found.sort_unstable();
    found
}
