import { defineConfig } from "vite";

// One ES module, styles included, so that TensorBoard can import it and a report can embed it.
export default defineConfig({
  build: {
    outDir: "../torch_tb_profiler/web/static",
    emptyOutDir: true,
    license: { fileName: "LICENSES.md" },
    modulePreload: false,
    chunkSizeWarningLimit: 1500,
    rolldownOptions: {
      input: "src/index.tsx",
      preserveEntrySignatures: "strict",
      // Libraries mark modules with "use client", which means nothing in a browser.
      onLog: (level, log, report) => log.code === "MODULE_LEVEL_DIRECTIVE" || report(level, log),
      output: {
        entryFileNames: "index.js",
        postBanner: "// @generated from fe/ by `make bundle`. Third-party licences are in LICENSES.md.",
      },
    },
  },
});
