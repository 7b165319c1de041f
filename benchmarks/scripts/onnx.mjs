// Runs model.onnx on rows.json, which has a list of cells for each input. Node prints the outputs, and a page posts them.
const isPage = typeof document !== "undefined";
const ort = await import(isPage ? "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs" : "onnxruntime-node");
const columns = isPage
  ? await (await fetch("rows.json")).json()
  : JSON.parse((await import("node:fs")).readFileSync("rows.json"));

const session = await ort.InferenceSession.create("model.onnx");
const tensor = (cells) =>
  typeof cells[0] === "string" ? new ort.Tensor("string", cells) : new ort.Tensor("float64", cells.map((cell) => cell ?? NaN));
const outputs = await session.run(Object.fromEntries(session.inputNames.map((name, at) => [name, tensor(columns[at])])));

const text = JSON.stringify(Object.fromEntries(Object.entries(outputs).map(([name, { data }]) => [name, Array.from(data)])));
if (isPage) await fetch("/", { method: "POST", body: text });
else console.log(text);
