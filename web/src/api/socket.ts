const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 4000;

interface Feed<T> {
  path: string;
  /** The position of the last item that the caller has. */
  after: number;
  position: (item: T) => number;
  onItem: (item: T) => void;
  onConnection?: (connected: boolean) => void;
}

/**
 * Follows a WebSocket of numbered items until the returned function is called. After a drop it resumes from the last
 * item that it saw, so none is missed or doubled.
 */
export function follow<T>({ path, after, position, onItem, onConnection }: Feed<T>): () => void {
  let last = after;
  let delay = FIRST_RETRY_MS;
  let socket: WebSocket;
  let retry: ReturnType<typeof setTimeout> | undefined;

  function connect() {
    socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/api/v1${path}?after=${last}`);
    socket.onopen = () => onConnection?.(true);
    socket.onmessage = (message) => {
      const item: T = JSON.parse(message.data);
      if (position(item) <= last) return;
      last = position(item);
      delay = FIRST_RETRY_MS;
      onItem(item);
    };
    socket.onclose = () => {
      onConnection?.(false);
      // The random part keeps every open page from returning to a restarted server at once.
      retry = setTimeout(connect, delay * (0.5 + Math.random() / 2));
      delay = Math.min(delay * 2, LAST_RETRY_MS);
    };
  }

  connect();
  return () => {
    clearTimeout(retry);
    socket.onclose = null;
    socket.close();
  };
}
