import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useEffect, useRef } from "react";

interface Props<T> {
  label: string;
  items: T[];
  height: number;
  /** The index of a row to keep in view. */
  current?: number;
  children: (item: T) => ReactNode;
}

/** A list of rows of one height, of which only those on screen are drawn. */
export function Rows<T>({ label, items, height, current = -1, children }: Props<T>) {
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: items.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => height,
    overscan: 8,
    paddingStart: 6,
    paddingEnd: 6,
  });
  useEffect(() => {
    if (current >= 0) list.scrollToIndex(current);
  }, [list, current]);
  return (
    <div ref={scroller} className="h-full min-h-0 overflow-auto">
      <ul aria-label={label} className="relative" style={{ height: list.getTotalSize() }}>
        {list.getVirtualItems().map(({ index, start }) => (
          <li
            key={index}
            aria-posinset={index + 1}
            aria-setsize={items.length}
            className="absolute inset-x-1.5"
            style={{ height, transform: `translateY(${start}px)` }}
          >
            {children(items[index] as T)}
          </li>
        ))}
      </ul>
    </div>
  );
}
