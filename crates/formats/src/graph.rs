//! Checks a list of keys and their dependencies, and puts it in an order that can be run.

use std::collections::HashMap;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

/// A dependency list without faults. Nodes are named by their place in the list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Graph {
    /// For each node, what it depends on, in the order given and without repeats.
    pub dependencies: Vec<Vec<usize>>,
    /// Every node after its dependencies. A node leaves its place only to come before one that needs it.
    pub order: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum GraphError {
    #[error("the key `{key}` is repeated: give each subtask a key of its own")]
    RepeatedKey { key: String },
    #[error("`{key}` depends on the unknown key `{missing}`: {}", mend_unknown(.nearest))]
    UnknownKey { key: String, missing: String, nearest: Option<String> },
    /// `path` starts and ends with the same key; each one depends on the next.
    #[error("the dependencies form a cycle ({}): remove one of these from `depends_on`", show_cycle(.path))]
    Cycle { path: Vec<String> },
}

fn mend_unknown(nearest: &Option<String>) -> String {
    match nearest {
        Some(key) => format!("did you mean `{key}`?"),
        None => "add a subtask with that key, or remove it from `depends_on`".to_owned(),
    }
}

fn show_cycle(path: &[String]) -> String {
    const SHOWN: usize = 10;
    if path.len() <= 2 * SHOWN {
        return path.join(" -> ");
    }
    let (start, end) = (path[..SHOWN].join(" -> "), path[path.len() - SHOWN..].join(" -> "));
    format!("{start} -> ... {} more ... -> {end}", path.len() - 2 * SHOWN)
}

/// Resolves `(key, depends_on)` pairs in linear time and without recursion.
pub fn resolve(nodes: &[(&str, &[String])]) -> Result<Graph, GraphError> {
    let mut places = HashMap::with_capacity(nodes.len());
    for (place, (key, _)) in nodes.iter().enumerate() {
        if places.insert(*key, place).is_some() {
            return Err(GraphError::RepeatedKey { key: (*key).to_owned() });
        }
    }

    let mut dependencies = vec![Vec::new(); nodes.len()];
    let mut last_needed_by = vec![usize::MAX; nodes.len()];
    for (place, (key, depends_on)) in nodes.iter().enumerate() {
        for name in *depends_on {
            let &dependency = places.get(name.as_str()).ok_or_else(|| GraphError::UnknownKey {
                key: (*key).to_owned(),
                missing: name.clone(),
                nearest: nearest(name, nodes.iter().map(|node| node.0).filter(|other| other != key)).map(str::to_owned),
            })?;
            if std::mem::replace(&mut last_needed_by[dependency], place) != place {
                dependencies[place].push(dependency);
            }
        }
    }

    match order(&dependencies) {
        Ok(order) => Ok(Graph { dependencies, order }),
        Err(cycle) => Err(GraphError::Cycle { path: cycle.into_iter().map(|at| nodes[at].0.to_owned()).collect() }),
    }
}

/// A depth-first walk from each node in turn. petgraph's `toposort` neither keeps list order nor gives a cycle's path.
fn order(dependencies: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Placed,
    }

    let mut graph = DiGraph::<(), (), usize>::default();
    for _ in dependencies {
        graph.add_node(());
    }
    // petgraph lists the newest edge of a node first.
    for (node, needs) in dependencies.iter().enumerate() {
        graph.extend_with_edges(needs.iter().rev().map(|&need| (NodeIndex::new(node), NodeIndex::new(need))));
    }

    let mut marks = vec![Mark::New; dependencies.len()];
    let mut order = Vec::with_capacity(dependencies.len());
    let mut path = Vec::new();
    for root in graph.node_indices() {
        if marks[root.index()] == Mark::New {
            marks[root.index()] = Mark::OnPath;
            path.push((root.index(), graph.edges(root)));
        }
        while let Some((node, edges)) = path.last_mut() {
            let Some(next) = edges.next().map(|edge| edge.target()) else {
                marks[*node] = Mark::Placed;
                order.push(*node);
                path.pop();
                continue;
            };
            match marks[next.index()] {
                Mark::Placed => {}
                Mark::New => {
                    marks[next.index()] = Mark::OnPath;
                    path.push((next.index(), graph.edges(next)));
                }
                Mark::OnPath => {
                    let cycle = path.iter().map(|step| step.0).skip_while(|&step| step != next.index());
                    return Err(cycle.chain([next.index()]).collect());
                }
            }
        }
    }
    Ok(order)
}

/// The known name that `name` is most likely a slip for, if any is close. Letter case counts for nothing.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance is quadratic, and nobody mistypes a name longer than this.
    const LONGEST: usize = 100;
    if name.len() > LONGEST {
        return None;
    }
    let name = name.to_lowercase();
    let allowed = (name.chars().count() + 1) / 3;
    let slips = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let distance = strsim::osa_distance(&name, &candidate);
        let part = name.len().min(candidate.len()) >= 3 && (candidate.contains(&name) || name.contains(&candidate));
        (distance <= allowed || part).then_some(distance)
    };
    let known = known.into_iter().filter(|candidate| candidate.len() <= LONGEST);
    known.filter_map(|candidate| Some((slips(candidate)?, candidate))).min_by_key(|found| found.0).map(|found| found.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(list: &[(&str, &str)]) -> Result<Graph, GraphError> {
        let needs: Vec<Vec<String>> = list.iter().map(|n| n.1.split_whitespace().map(String::from).collect()).collect();
        resolve(&list.iter().zip(&needs).map(|(node, needs)| (node.0, needs.as_slice())).collect::<Vec<_>>())
    }

    #[test]
    fn keeps_list_order_and_folds_repeated_edges() {
        let graph = graph(&[("a", ""), ("b", "c d c"), ("c", "a"), ("d", ""), ("e", "")]).unwrap();
        assert_eq!(graph.dependencies[1], [2, 3]);
        assert_eq!(graph.order, [0, 2, 3, 1, 4]);
    }

    #[test]
    fn names_each_fault() {
        let message = |list| graph(list).unwrap_err().to_string();
        assert!(message(&[("a", ""), ("a", "")]).contains("`a` is repeated"));
        assert!(message(&[("build", ""), ("test", "biuld")]).contains("did you mean `build`?"));
        assert!(message(&[("x", "a"), ("a", "b"), ("b", "c"), ("c", "a")]).contains("(a -> b -> c -> a)"));
        assert!(message(&[("a", "a")]).contains("(a -> a)"));
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let keys: Vec<String> = (0..50_000).map(|n| n.to_string()).collect();
        let list: Vec<_> = (0..keys.len()).map(|n| (keys[n].as_str(), keys.get(n + 1..n + 2).unwrap_or(&[]))).collect();
        assert_eq!(resolve(&list).unwrap().order[0], 49_999);
    }

    #[test]
    fn suggests_only_what_is_close() {
        assert_eq!(nearest("Coder", ["coder", "dreamer"]), Some("coder"));
        assert_eq!(nearest("reviewer", ["coder", "code-reviewer"]), Some("code-reviewer"));
        assert_eq!(nearest("pilot", ["coder", "dreamer"]), None);
    }
}
