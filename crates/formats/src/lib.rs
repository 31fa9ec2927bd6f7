//! Frontmatter, dependency lists and redaction.
