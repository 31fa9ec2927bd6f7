import { infiniteQueryOptions, keepPreviousData, queryOptions } from "@tanstack/react-query";
import { applyEvents } from "../model/events";
import { api, unwrap } from "./client";
import type { Artifact, Event } from "./schema";

const byId = (id: string) => ({ params: { path: { id } } });

/** Lists that collect the events which arrive while a goal is being read, since its snapshot may predate them. */
export const readsUnderWay = new Set<Event[]>();

export const infoQuery = queryOptions({ queryKey: ["info"], queryFn: () => unwrap(api.GET("/api/v1/info")) });

export const inboxQuery = queryOptions({ queryKey: ["inbox"], queryFn: () => unwrap(api.GET("/api/v1/inbox")) });

export const projectsQuery = queryOptions({
  queryKey: ["projects"],
  queryFn: () => unwrap(api.GET("/api/v1/projects")),
});

export const daemonsQuery = queryOptions({ queryKey: ["daemons"], queryFn: () => unwrap(api.GET("/api/v1/daemons")) });

export const rolesQuery = (repo: string) =>
  queryOptions({
    queryKey: ["roles", repo],
    queryFn: () => unwrap(api.GET("/api/v1/roles", { params: { query: { repo } } })),
    // Roles are files, and no event tells of a change to them.
    staleTime: 5000,
  });

export const claimsQuery = (repo: string) =>
  queryOptions({
    queryKey: ["claims", repo],
    queryFn: () => unwrap(api.GET("/api/v1/claims", { params: { query: { repo } } })),
    staleTime: 0,
  });

export const statsQuery = (days: number) =>
  queryOptions({
    queryKey: ["stats", days],
    queryFn: () => unwrap(api.GET("/api/v1/stats", { params: { query: { days } } })),
    placeholderData: keepPreviousData,
    staleTime: 0,
  });

export const goalsQuery = (filter: { q?: string; status?: string }) =>
  infiniteQueryOptions({
    queryKey: ["goals", filter],
    queryFn: ({ pageParam: before }) =>
      unwrap(api.GET("/api/v1/goals", { params: { query: { ...filter, before, limit: 50 } } })),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    select: (data) => data.pages.flatMap((page) => page.goals),
    placeholderData: keepPreviousData,
  });

export const goalQuery = (id: string) =>
  queryOptions({
    queryKey: ["goal", id],
    queryFn: async () => {
      const meanwhile: Event[] = [];
      readsUnderWay.add(meanwhile);
      try {
        return applyEvents(await unwrap(api.GET("/api/v1/goals/{id}", byId(id))), meanwhile);
      } finally {
        readsUnderWay.delete(meanwhile);
      }
    },
    // Applying an event marks the cached goal as fresh, even if an earlier one had outdated it.
    refetchOnMount: "always",
  });

export const historyQuery = (id: string) =>
  queryOptions({
    queryKey: ["history", id],
    // The record only grows, so each read asks for what is new.
    queryFn: async ({ client, queryKey }) => {
      let events = client.getQueryData<Event[]>(queryKey) ?? [];
      for (;;) {
        const query = { after: events.at(-1)?.seq ?? 0, limit: 1000 };
        const page = await unwrap(api.GET("/api/v1/goals/{id}/events", { params: { path: { id }, query } }));
        if (page.length === 0) return events;
        events = events.concat(page);
      }
    },
    structuralSharing: false,
  });

export const tasksQuery = (id: string, subtask?: string) =>
  queryOptions({
    queryKey: ["tasks", id, subtask ?? null],
    queryFn: () => unwrap(api.GET("/api/v1/goals/{id}/tasks", { params: { path: { id }, query: { subtask } } })),
  });

export const subtaskQuery = (id: string, key: string) =>
  queryOptions({
    queryKey: ["tasks", id, key, "subtask"],
    queryFn: () => unwrap(api.GET("/api/v1/goals/{id}/subtasks/{key}", { params: { path: { id, key } } })),
  });

export const taskQuery = (goal: string, id: string) =>
  queryOptions({ queryKey: ["tasks", goal, null, id], queryFn: () => unwrap(api.GET("/api/v1/tasks/{id}", byId(id))) });

export const contractQuery = (id: string) =>
  queryOptions({ queryKey: ["contract", id], queryFn: () => unwrap(api.GET("/api/v1/tasks/{id}/contract", byId(id))) });

export const taskDiffQuery = (id: string) =>
  queryOptions({ queryKey: ["diff", id], queryFn: () => unwrap(api.GET("/api/v1/tasks/{id}/diff", byId(id))) });

export const goalDiffQuery = (id: string, head: string) =>
  queryOptions({ queryKey: ["diff", id, head], queryFn: () => unwrap(api.GET("/api/v1/goals/{id}/diff", byId(id))) });

export const branchQuery = (id: string, head: string) =>
  queryOptions({
    queryKey: ["branch", id, head],
    queryFn: () => unwrap(api.GET("/api/v1/goals/{id}/branch", byId(id))),
    staleTime: 5000,
  });

export const logQuery = ({ sha256 }: Artifact) =>
  queryOptions({
    queryKey: ["log", sha256],
    queryFn: async () =>
      (await unwrap(api.GET("/api/v1/artifacts/{sha256}", { params: { path: { sha256 } }, parseAs: "text" }))) ?? "",
  });
