import { graphlib, layout } from "@dagrejs/dagre";
import { Background, Controls, type Edge, Handle, type Node, type NodeProps, Position, ReactFlow } from "@xyflow/react";
import "@xyflow/react/dist/style.css";
import clsx from "clsx";
import { Workflow } from "lucide-react";
import { useMemo } from "react";
import { Link } from "wouter";
import type { Goal, Subtask } from "../api/schema";
import { t } from "../i18n";
import { dotted, formatCost } from "../model/format";
import { Empty } from "../ui/states";
import { StatusIcon, SubtaskBadges } from "../ui/status";
import { useSelection } from "./selection";
import { byKey, SubtaskTime, SubtaskTitle, situation, Worker } from "./tree";
import "./graph.css";

const SIZE = { width: 232, height: 84 };
/** Subtasks and edges together. Past this the layout would freeze the page for seconds. */
const MAX_PARTS = 1000;

type SubtaskNode = Node<{ goal: Goal; subtask: Subtask; note: string }>;
type Shape = [key: string, dependencies: string[]][];

function place(shape: Shape) {
  const graph = new graphlib.Graph().setGraph({ rankdir: "TB", nodesep: 24, ranksep: 44 });
  // Numbers name the nodes, because the library keeps them as an object's properties.
  const ids = new Map(shape.map(([key], index) => [key, String(index)]));
  for (const id of ids.values()) graph.setNode(id, { ...SIZE });
  shape.forEach(([, dependencies], index) => {
    for (const key of dependencies) graph.setEdge(ids.get(key) ?? key, String(index), {});
  });
  layout(graph);
  return shape.map((_, index) => {
    const { x, y } = graph.node(String(index));
    return { x: x - SIZE.width / 2, y: y - SIZE.height / 2 };
  });
}

function Card({ data: { goal, subtask, note } }: NodeProps<SubtaskNode>) {
  const { link, subtask: picked } = useSelection(goal.id);
  return (
    <Link
      href={link({ subtask: subtask.key })}
      aria-current={subtask.key === picked}
      title={dotted(subtask.title, note)}
      className={clsx(
        "card pointer-events-auto flex size-full flex-col justify-between bg-raised px-3 py-2 shadow-xs hover:border-muted aria-[current=true]:ring-2 aria-[current=true]:ring-accent",
        subtask.status === "running" ? "border-accent" : subtask.status === "failed" ? "border-bad" : "border-edge",
      )}
    >
      <Handle type="target" position={Position.Top} className="invisible" />
      <span className="flex items-center gap-2">
        <StatusIcon status={subtask.status} />
        <SubtaskTitle subtask={subtask} />
      </span>
      <span className="truncate text-xs text-muted">
        <Worker repo={goal.repo} subtask={subtask} />
      </span>
      <span className="flex h-5 items-center gap-1.5 text-xs text-muted">
        <SubtaskBadges subtask={subtask} />
        <span className="ml-auto truncate">{formatCost(subtask.usage)}</span>
        <SubtaskTime subtask={subtask} />
      </span>
      <Handle type="source" position={Position.Bottom} className="invisible" />
    </Link>
  );
}

const nodeTypes = { subtask: Card };

export default function Graph({ goal, subtasks }: { goal: Goal; subtasks: Subtask[] }) {
  const parts = subtasks.reduce((sum, subtask) => sum + 1 + subtask.depends_on.length, 0);
  if (parts <= MAX_PARTS) return <Drawing goal={goal} subtasks={subtasks} />;
  return (
    <Empty icon={Workflow} title={t("This plan is too large to draw")}>
      {t("The tree and the timeline show a plan of any size.")}
    </Empty>
  );
}

function Drawing({ goal, subtasks }: { goal: Goal; subtasks: Subtask[] }) {
  // As text, the shape stays equal while only states change, so nothing is laid out again.
  const shape = JSON.stringify(subtasks.map(({ key, depends_on }) => [key, depends_on]));
  const positions = useMemo(() => place(JSON.parse(shape)), [shape]);
  const all = byKey(subtasks);
  const nodes = subtasks.map(
    (subtask, index): SubtaskNode => ({
      id: subtask.key,
      type: "subtask",
      position: positions[index] ?? { x: 0, y: 0 },
      data: { goal, subtask, note: situation(subtask, all) },
      ...SIZE,
      measured: SIZE,
    }),
  );
  const edges = subtasks.flatMap(({ key, depends_on, status }) =>
    [...new Set(depends_on)].map(
      (source): Edge => ({ id: JSON.stringify([source, key]), source, target: key, animated: status === "running" }),
    ),
  );
  return (
    <ReactFlow
      key={shape}
      nodes={nodes}
      edges={edges}
      nodeTypes={nodeTypes}
      fitView
      fitViewOptions={{ maxZoom: 1 }}
      minZoom={0.1}
      nodesDraggable={false}
      nodesConnectable={false}
      nodesFocusable={false}
      edgesFocusable={false}
      elementsSelectable={false}
      onlyRenderVisibleElements
    >
      <Background />
      <Controls showInteractive={false} />
    </ReactFlow>
  );
}
