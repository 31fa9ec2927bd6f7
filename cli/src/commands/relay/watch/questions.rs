//! A goal's questions go out as mail, and a signed reply answers them.

use anyhow::Result;
use jiff::Timestamp;
use muster_protocol::{Need, NeedKind};
use muster_relay::{Answer, Asked, Envelope, Error, Kind, Mail, Priority, Question, State, Verdict, one_line};

use super::round::Round;
use crate::commands::relay::link::is_refusal;

impl Round<'_> {
    pub async fn exchange_questions(&mut self, open: &[(State, Mail)]) -> Result<()> {
        let mailbox = self.mailbox;
        let (runs, asked, to) = (mailbox.runs().all()?, mailbox.asked().all()?, &mailbox.config.questions.to);
        if runs.is_empty() && asked.is_empty() && to.is_none() {
            return Ok(());
        }
        let mut needs = self.link.needs().await?;
        needs.retain(|need| need.kind == NeedKind::Question);

        for (need_id, Asked { mail: question, .. }) in &asked {
            let is_reply = |mail: &&Mail| mail.kind == Kind::Reply && mail.reply_to.as_ref() == Some(&question.id);
            for reply in open.iter().map(|(_, mail)| mail).filter(is_reply) {
                let need = needs.iter().find(|need| need.id == *need_id);
                if self.take_reply(need, question, reply).await? {
                    needs.retain(|need| need.id != *need_id);
                }
            }
            if !needs.iter().any(|need| need.id == *need_id) {
                mailbox.asked().remove(need_id)?;
            }
        }
        for need in &needs {
            let run = runs.iter().map(|(_, run)| run).find(|run| run.goal.as_ref() == Some(&need.goal));
            let Some(to) = run.map(|run| &run.task.from).or(to.as_ref()) else { continue };
            let mail = match mailbox.asked().get(&need.id)? {
                Some(asked) => asked.mail,
                None => {
                    let mut envelope = question(mailbox.name(), to, need);
                    run.inspect(|run| envelope.follow(&run.task));
                    let mail = mailbox.seal(envelope)?;
                    mailbox.asked().put(&need.id, &Asked { mail: mail.clone() })?;
                    mail
                }
            };
            let store = mailbox.store().await?;
            if !store.holds(&mail.to, &mail.id) {
                store.deliver(&mail)?;
                store.commit().await?;
                self.did(&mail.id, format!("asked {to} the question {}", need.id));
            }
        }
        Ok(())
    }

    /// Closes `reply`, and returns whether it settled the need. With no need, the question was settled another way.
    async fn take_reply(&mut self, need: Option<&Need>, question: &Mail, reply: &Mail) -> Result<bool> {
        let refused = match need.map(|need| self.read_reply(need, question, reply)) {
            None => None,
            Some(Err(reason)) => Some(reason.to_string()),
            Some(Ok(answer)) => match self.link.answer(answer).await {
                Err(error) if is_refusal(&error) => Some(format!("{error:#}")),
                answered => answered.map(|()| None)?,
            },
        };
        let store = self.mailbox.store().await?;
        match &refused {
            Some(reason) => {
                let mend =
                    format!("The question is still open: `muster relay send --kind reply --reply-to {}`.", question.id);
                self.mailbox.settle(&store, reply, Verdict::Refused, &format!("{reason}\n\n{mend}"))?;
                self.did(&reply.id, format!("refused: {reason}"));
            }
            None => {
                store.advance(self.mailbox.name(), &reply.id, State::Done)?;
                self.did(
                    &reply.id,
                    need.map_or("came after its question closed".into(), |need| format!("answered {}", need.id)),
                );
            }
        }
        store.commit().await?;
        Ok(refused.is_none())
    }

    /// An answer steers an agent, so it needs the same proof as a dispatch.
    fn read_reply(&self, need: &Need, question: &Mail, reply: &Mail) -> Result<muster_protocol::Answer, Error> {
        if reply.from != question.to {
            return Err(Error::Invalid(format!("the question went to {}, not to {}", question.to, reply.from)));
        }
        self.mailbox.signers().verify(reply)?;
        let (answer, asked) = (Answer::parse(&reply.body), question.question.clone().unwrap_or_default());
        asked.check(&answer)?;
        let chosen = asked.choices().zip(&need.options).find(|((code, _), _)| Some(*code) == answer.choice.as_deref());
        Ok(muster_protocol::Answer {
            need: need.id.clone(),
            choice: chosen.map(|(_, option)| option.clone()),
            note: answer.note,
        })
    }
}

/// The options get the codes 1, 2 and so on, as in `muster answer`.
fn question(from: &str, to: &str, need: &Need) -> Envelope {
    let label = |text: &str| Some(one_line(text)).filter(|line| !line.is_empty()).unwrap_or_else(|| "(blank)".into());
    let mut body = format!("{}\n\nThe goal {} waits for the answer.", need.message, need.goal);
    let mut question = Question::default();
    if need.options.len() >= 2 {
        question.options =
            Some((1..).zip(&need.options).map(|(code, text)| format!("{code}={}", label(text))).collect());
        let recommended = need.options.iter().position(|option| Some(option) == need.recommendation.as_ref());
        question.recommend = recommended.map(|index| (index + 1).to_string());
    }
    if let Some(advice) = need.recommendation.as_ref().filter(|_| question.recommend.is_none()) {
        body += &format!(" The agent recommends: {advice}");
    }
    question.deadline = need.deadline_at.and_then(|at| Timestamp::from_millisecond(at).ok()).map(|at| at.to_string());
    let mut envelope = Envelope::new(from, to, Kind::Question, &label(&need.message), &body);
    envelope.priority = Some(Priority::High);
    envelope.question = Some(Box::new(question));
    envelope
}
