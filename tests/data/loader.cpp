// loader FILE [METHOD]: loads a method as firmware does, and prints what its pool then holds.
#include <executorch/extension/data_loader/file_data_loader.h>
#include <executorch/runtime/executor/method.h>
#include <executorch/runtime/executor/program.h>
#include <executorch/runtime/platform/runtime.h>

#include <cstdio>
#include <vector>

using namespace executorch::runtime;

alignas(64) static uint8_t pool[1 << 26];

int main(int count, char** arguments) {
  runtime_init();
  const char* name = count > 2 ? arguments[2] : "forward";
  auto file = executorch::extension::FileDataLoader::from(arguments[1]);
  auto program = Program::load(&file.get());
  if (!program.ok()) return 1;
  auto meta = program->method_meta(name);
  std::vector<Span<uint8_t>> arenas;
  for (size_t id = 0; id < meta->num_memory_planned_buffers(); id++) {
    size_t size = meta->memory_planned_buffer_size(id).get();
    arenas.emplace_back(new uint8_t[size], size);
  }
  MemoryAllocator allocator(sizeof pool, pool);
  HierarchicalAllocator planned({arenas.data(), arenas.size()});
  MemoryManager manager(&allocator, &planned);
  if (!program->load_method(name, &manager).ok()) return 1;
  printf("%td\n", static_cast<uint8_t*>(allocator.allocate(0, 1)) - pool);
}
