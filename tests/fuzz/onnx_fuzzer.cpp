// The input is an ONNX file.

#include <string_view>
#include <vector>

#include "harness.hpp"
#include "safednn/detail/onnx/read_program.hpp"
#include "tensor_checks.hpp"

namespace fuzz {

void test_input(std::string_view bytes) {
  namespace onnx = sd::detail::onnx;
  const auto program = unless_refused([&] { return onnx::read_program(MemoryFile(bytes).path()); });
  if (!program) return;
  std::vector<bool> is_defined;
  for (const auto& constant : program->constants) {
    is_defined.push_back(constant.has_value());
    if (!constant || !constant->values) continue;
    expect(constant->values->view.element_count() <= sd::Integer(bytes.size()),
           "no tensor is larger than the file");
    expect(constant->values->largest() >= 0, "all of a tensor can be read");
  }
  for (const auto& input : program->inputs) is_defined.at(input.second) = true;
  for (const onnx::Step& step : program->steps) {
    for (const onnx::Slot slot : step.inputs)
      expect(slot == onnx::absent || is_defined.at(slot), "a value is written before it is read");
    for (const onnx::Slot slot : step.outputs) {
      if (slot != onnx::absent) is_defined.at(slot) = true;
    }
  }
  for (const auto& output : program->outputs)
    expect(is_defined.at(output.second), "each output is written");
}

}  // namespace fuzz
