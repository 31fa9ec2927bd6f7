import { QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import { t } from "../i18n";
import { createStore } from "../model/store";
import type { Artifact, paths } from "./schema";

export const api = createClient<paths>();

/** The server refused the cookie, so nothing will work until the person logs in again. */
export const signedOut = createStore(false);

export class ApiError extends Error {
  /** 0 when the server could not be reached. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The body of a successful reply. Any other becomes an {@link ApiError} with the problem's detail. */
export async function unwrap<T>(request: Promise<{ data?: T; error?: unknown; response: Response }>): Promise<T> {
  const { data, error, response } = await request.catch(() => {
    throw new ApiError(0, t("The server cannot be reached. Is Muster running?"));
  });
  if (response.ok) return data as T;
  if (response.status === 401) signedOut.set(true);
  const detail = error instanceof Object && "detail" in error ? error.detail : undefined;
  throw new ApiError(response.status, String(detail ?? `${response.status} ${response.statusText}`));
}

export const queryClient = new QueryClient({
  defaultOptions: {
    queries: {
      // Events say when something has changed, so nothing is polled.
      staleTime: Number.POSITIVE_INFINITY,
      gcTime: 60_000,
      // The server is usually on this machine, and there without a network.
      networkMode: "always",
      retry: (failures, error) => failures < 2 && error instanceof ApiError && error.status === 0,
    },
    mutations: { networkMode: "always" },
  },
});

export const artifactUrl = (artifact: Artifact) => `/api/v1/artifacts/${encodeURIComponent(artifact.sha256)}`;

export const upload = (file: File) =>
  unwrap(
    api.POST("/api/v1/artifacts", {
      params: { query: { name: file.name } },
      headers: { "Content-Type": file.type || "application/octet-stream" },
      body: [],
      bodySerializer: () => file,
    }),
  );
