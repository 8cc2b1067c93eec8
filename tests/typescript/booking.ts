// A user's program. It must compile under `strict`, against the types that are generated from the OpenAPI.

import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

type Schemas = components["schemas"];

function answer<T>(reply: { data?: T; error?: Schemas["Problem"] }): T {
  if (reply.data === undefined) throw new Error(reply.error?.detail);
  return reply.data;
}

export async function run(baseUrl: string) {
  const api = createClient<paths>({ baseUrl });
  const path = { id: "gpu" };
  const memory: Schemas["Quantity"] = "32Gi";
  const instances = [{ id: "a", capacity: { gpu: 8, memory }, access: { ssh: "a.example" } }];
  answer(await api.PUT("/v1/resources/{id}", { params: { path }, body: { instances } }));

  const read = answer(await api.GET("/v1/resources/{id}", { params: { path } }));
  const params = { path, header: { "If-Match": read.etag ?? "" } };
  answer(await api.PUT("/v1/resources/{id}", { params, body: { ...read, buffer_s: 60 } }));
  const stale = await api.PUT("/v1/resources/{id}", { params, body: read });

  const workflow = { steps: [{ id: "main", resource: "local/gpu", demand: { gpu: 2 } }] };
  const held = answer(await api.POST("/v1/check", { body: { workflow, duration_s: 3600 } }));
  const scheduling = { params: { path: { id: held.scheduling_id ?? "" } } };
  const booked = answer(await api.POST("/v1/schedulings/{id}/confirm", scheduling));

  const gpus: Schemas["Amount"] | undefined = booked.bookings?.[0].demand.gpu;

  const query = { to: booked.end ?? undefined };
  const usage = answer(await api.GET("/v1/reports/usage", { params: { query } }));
  return {
    stale: stale.error?.code,
    conflicts: held.conflicts?.length ?? "absent",
    gpus,
    state: booked.state,
    access: booked.bookings?.[0].access,
    gpuHours: typeof usage !== "string" && usage.items.find((row) => row.dimension === "gpu")?.booked_hours,
  };
}

export function whatRepliesLeaveOutIsOptional(result: Schemas["CheckResult"]) {
  // @ts-expect-error
  const count: number = result.conflicts.length;
  // @ts-expect-error
  const preemptible: boolean = result.preemptible;
  return [count, preemptible];
}
