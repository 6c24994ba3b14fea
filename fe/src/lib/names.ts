const FUNCTOR = /\b\w*(?:Functor|_kernel_cuda|_kernel_impl|KernelImpl|Ops|_cuda_kernel|_kernel|_functor)\w*/g;
const WRAPPER = /^(gpu_kernel|[AB]?(Unary|Binary)Functor$)/;

/** A name without its namespaces and, for a C++ kernel, without its return type and arguments. */
export function shortName(name: string): string {
  if (name.startsWith("autograd::engine::evaluate_function: ")) return name.replace("autograd::engine::", "");
  if (name.startsWith("torch.nn.modules.")) return name.replace(/^torch\.nn\.modules\.\w+\./, "");
  const found = /^(?:void |std::enable_if<.*?>::type )?((?:\w+::|\(anonymous namespace\)::)*)(\w+)([<(].*\))$/s.exec(
    name,
  );
  if (!found || name.length <= 48) return name;
  const [, , base = "", rest = ""] = found;
  // PyTorch's generic kernels differ only in the functor among their template arguments.
  const functor = rest.match(FUNCTOR)?.find((word) => word !== base && !WRAPPER.test(word));
  const firstArgument = /^<(?:\w+::)*([A-Za-z]\w{11,})/.exec(rest)?.[1];
  const detail = functor ?? firstArgument;
  return rest.startsWith("<") ? `${base}<${detail ?? "…"}>` : base;
}
