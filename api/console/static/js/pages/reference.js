import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, card, download, heading, table } from "../widgets.js";

const schemaName = (schema) => schema.$ref?.split("/").at(-1);
const variants = (schema) => (schema.anyOf ?? schema.oneOf)?.filter(({ type }) => type !== "null");

/** Descriptions mark code with backticks. */
const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

function typeName(schema) {
  if (schema.$ref) return schemaName(schema);
  if (variants(schema)) return variants(schema).map(typeName).join(" | ");
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map((value) => JSON.stringify(value)).join(" | ");
  if (schema.type === "array") return `[${(schema.prefixItems ?? [schema.items ?? {}]).map(typeName).join(", ")}]`;
  if (schema.additionalProperties instanceof Object) return `{name: ${typeName(schema.additionalProperties)}}`;
  return schema.format === "binary" ? "file" : (schema.type ?? "any");
}

function fieldTable(fields) {
  const fallback = ({ schema }) => schema.default != null && ` Default: \`${JSON.stringify(schema.default)}\`.`;
  return fields.length > 0 && table(fields,
    ["Field", ({ name, required }) => [h("code", {}, name), required && h("small", {}, " required")]],
    ["Type", ({ schema }) => h("code", { class: "muted" }, typeName(schema)), "prose"],
    ["Meaning", (item) => prose((item.description ?? item.schema.description ?? "") + (fallback(item) || "")), "prose"]);
}

const properties = (schema) =>
  fieldTable(Object.entries(schema.properties ?? {}).map(([name, property]) => ({
    name,
    schema: property,
    required: schema.required?.includes(name),
  })));

function body(title, content = {}, schemas) {
  return Object.entries(content).map(([mediaType, { schema = {}, examples = {} }]) => {
    const shapes = (variants(schema) ?? [schema]).map((shape) => schemas[schemaName(shape)] ?? shape);
    const samples = [...Object.values(examples).map(({ value }) => value), ...[...new Set([schema, ...shapes])].flatMap((shape) => shape.examples ?? [])];
    return [
      h("h3", {}, `${title} `, h("small", {}, mediaType)),
      samples.map((sample) => h("pre", {}, JSON.stringify(sample))),
      shapes.map((shape) => [shapes.length > 1 && h("code", {}, shape.title), properties(shape)]),
    ];
  });
}

const entry = (summary, ...children) =>
  h("details", { class: "operation" }, h("summary", {}, summary), h("div", { class: "stack" }, children));

function operation({ method, path, summary, description, parameters = [], requestBody, responses }, schemas) {
  const replies = Object.entries(responses).filter(([status]) => status.startsWith("2"));
  return entry([badge(method.toUpperCase(), method), h("code", {}, path), summary],
    description && h("p", {}, prose(description)),
    fieldTable(parameters),
    body("Request", requestBody?.content, schemas),
    replies.map(([status, { content }]) => (content ? body(`Reply ${status}`, content, schemas) : h("h3", {}, `Reply ${status}`))));
}

export async function referencePage() {
  const { paths, components: { schemas } } = await get("/openapi.json");
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => ({ method, path, ...details })));
  const groups = Object.entries(Object.groupBy(operations, ({ tags }) => tags?.[0] ?? "other"));
  return [
    heading("API reference", {
      about: prose("Send `Authorization: Bearer KEY` with each call. An error is a problem document whose `detail` names the cause."),
      actions: download("/openapi.json", "OpenAPI schema"),
    }),
    groups.map(([tag, members]) =>
      card({ title: tag[0].toUpperCase() + tag.slice(1) }, members.map((member) => operation(member, schemas)))),
    card({ title: "Types" }, Object.entries(schemas).map(([name, schema]) =>
      entry(h("code", {}, name), schema.description && h("p", {}, prose(schema.description)),
        properties(schema) || h("code", {}, typeName(schema))))),
  ];
}
