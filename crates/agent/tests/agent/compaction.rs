use muster_agent::{Agent, Compactor, Conversation, Message, Summarizer, ToolCall, compaction::estimate_tokens};
use muster_testkit::{Model, Step};

use crate::endpoint;

fn turns(count: usize) -> impl Iterator<Item = Message> {
    (0..count).flat_map(|turn| {
        let ids = [format!("{turn}a"), format!("{turn}b")];
        let calls = ids.iter().map(|id| ToolCall { id: id.clone(), name: "read".into(), arguments: "{}".into() });
        let call = Message::Assistant { text: String::new(), calls: calls.collect(), reasoning: String::new() };
        [call].into_iter().chain(ids.map(|call_id| Message::Tool { call_id, text: "x".repeat(300), is_error: false }))
    })
}

fn contract(text: &str) -> Message {
    Message::Contract { text: text.into() }
}

#[tokio::test]
async fn old_turns_fade_through_three_levels_around_the_contracts() {
    let model = Model::start();
    model.always().then([Step::text("s".repeat(50))]);
    let history: Vec<_> =
        [contract("One")].into_iter().chain(turns(7)).chain([contract("Two")]).chain(turns(5)).collect();
    let summarizer = Summarizer { leaf_tokens: 250, summary_tokens: 20, fan_in: 2 };
    for budget in [2000, 900, 300, 100] {
        let compacted = summarizer.compact(&history, budget, &endpoint(&model)).await;
        assert!(estimate_tokens(&compacted) <= budget, "{budget}: {compacted:?}");
        assert!(compacted[0] == contract("One") && compacted.contains(&contract("Two")));
        let calls = compacted.iter().flat_map(Message::calls).map(|call| &call.id);
        let answers =
            compacted.iter().filter_map(|m| if let Message::Tool { call_id, .. } = m { Some(call_id) } else { None });
        assert!(calls.eq(answers), "{budget}: {compacted:?}");
        if budget == 2000 {
            let level =
                |message: &Message| if let Message::Summary { level, .. } = message { Some(*level) } else { None };
            assert_eq!(compacted[1..4].iter().map(level).collect::<Vec<_>>(), [Some(2), Some(1), Some(0)]);
            assert_eq!(compacted.last(), history.last());
        }
    }
}

#[tokio::test]
async fn a_long_summary_is_asked_for_again_and_then_truncated() {
    let summarizer = Summarizer { summary_tokens: 16, ..Summarizer::default() };
    // The target is 48 bytes, and 150% of it is 72.
    for (first, second, asked, kept) in [(72, 10, 1, 72..73), (73, 10, 2, 10..11), (500, 400, 2, 40..49)] {
        let model = Model::start();
        model.always().system("terse notes").then([Step::text("2".repeat(second))]);
        model.always().then([Step::text("1".repeat(first))]);
        let compacted = summarizer.compact(&turns(1).collect::<Vec<_>>(), 200, &endpoint(&model)).await;
        assert!(model.requests().len() == asked && kept.contains(&compacted[0].text().len()), "{compacted:?}");
    }
}

#[tokio::test]
async fn a_run_compacts_when_the_context_is_full_or_overflows() {
    for (context, refusals) in [(4000, 0), (128_000, 1)] {
        let model = Model::start();
        model.always().system("work log").then([Step::text("GIST")]);
        model
            .when("Go on")
            .then([Step::error(400, "maximum context length exceeded").times(refusals), Step::text("Done.")]);
        let mut conversation = Conversation { messages: [contract("Start")].into_iter().chain(turns(20)).collect() };
        Agent::new(endpoint(&model)).context_tokens(context).resume(&mut conversation, "Go on").await.unwrap();
        let request = model.last_with("Go on");
        assert!(request.mentions("Start") && request.mentions("GIST") && request.tool_results().len() < 10);
    }
}
