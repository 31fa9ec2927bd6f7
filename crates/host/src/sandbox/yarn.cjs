// Yarn 1 reads ~/.npmrc whatever it is told, and stops if it may not. This gives it Muster's copy, which lies beside this file.
if (/yarn/.test(process.argv[1] || "")) {
  const fs = require("fs");
  const path = require("path");
  const { readFile } = fs;
  const own = path.join(require("os").homedir(), ".npmrc");
  // It also comes upon the file on its way up from the worktree, whose path is free of links.
  const names = fs.existsSync(own) ? [own, path.join(fs.realpathSync(path.dirname(own)), ".npmrc")] : [];
  fs.readFile = (file, ...rest) => readFile(names.includes(file) ? path.join(__dirname, "npmrc") : file, ...rest);
}
