import { Paperclip } from "lucide-react";
import { artifactUrl } from "../api/client";
import type { Artifact } from "../api/schema";

/** An attachment or a piece of evidence, from the server's own store. */
export function FileLink({ file }: { file: Artifact }) {
  if (/^image\/(png|jpeg|gif|webp)$/.test(file.media_type)) {
    return (
      <a href={artifactUrl(file)} target="_blank" rel="noreferrer" title={file.name}>
        <img src={artifactUrl(file)} alt={file.name} loading="lazy" className="max-h-36 min-h-8 rounded-md border" />
      </a>
    );
  }
  return (
    <a href={artifactUrl(file)} download={file.name} className="button font-normal">
      <Paperclip />
      {file.name}
    </a>
  );
}

export function Files({ files }: { files: Artifact[] }) {
  if (files.length === 0) return null;
  return (
    <div className="flex flex-wrap items-start gap-2">
      {files.map((file) => (
        <FileLink key={file.sha256 + file.name} file={file} />
      ))}
    </div>
  );
}
