// Paths are relative to the repository's root, where `npm run check` runs eslint.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-shadow": "error", "max-len": ["error", 140] } },
  { files: ["crates/router/console/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/console/**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
