import { memo } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { t } from "../i18n";

const outside = { className: "link", target: "_blank", rel: "noopener noreferrer" };

// react-markdown shows raw HTML as text and empties unsafe addresses. An image would be a request, so it is a link.
const components: Components = {
  a: ({ href, children }) =>
    href ? (
      <a href={href} {...outside}>
        {children}
      </a>
    ) : (
      children
    ),
  img: ({ src, alt }) => (
    <a href={src || undefined} {...outside}>
      {t("Image: {{name}}", { name: alt || src || "" })}
    </a>
  ),
  input: ({ checked }) => (checked ? "☑" : "☐"),
};
const plugins = [remarkGfm];

export default memo(function Markdown({ text }: { text: string }) {
  return (
    <div className="markdown">
      <ReactMarkdown remarkPlugins={plugins} components={components}>
        {text}
      </ReactMarkdown>
    </div>
  );
});
