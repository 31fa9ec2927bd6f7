import { api, unwrap } from "../api/client";
import { refresh } from "../api/live";
import type { Action, Answer } from "../api/schema";

export async function act(goal: { id: string }, action: Action) {
  await unwrap(api.POST("/api/v1/goals/{id}/actions", { params: { path: { id: goal.id } }, body: action }));
  void refresh("goal", goal.id);
}

export const answer = (one: Answer) => unwrap(api.POST("/api/v1/answers", { body: { answers: [one] } }));
