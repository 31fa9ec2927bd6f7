import { queryClient } from "./client";
import { infoQuery } from "./queries";

// A token's access never changes, and nothing is drawn before it is known. The server has the last word.
const access = () => queryClient.getQueryData(infoQuery.queryKey)?.access;

/** Whether this browser's token may manage daemons. */
export const isAdmin = () => access() === "admin";

/** Whether it may start and steer goals. A viewer is offered nothing that changes anything. */
export const mayOperate = () => isAdmin() || access() === "operator";
