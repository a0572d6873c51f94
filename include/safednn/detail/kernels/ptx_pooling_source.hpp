#pragma once

// The PTX of `PtxPooling`. A thread computes one output. It sees the batch and the channels as axes
// with a window of 1, and so has five loops that are all alike.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "safednn/core/data_type.hpp"
#include "safednn/core/message.hpp"

namespace safednn::detail::ptx_pooling {

struct Axis {
  std::uint32_t outputs = 1, inputs = 1, size = 1, stride = 1, before = 0, x_step = 0, y_step = 0;
  std::uint32_t counted_before = 0, counted_to = 1;  ///< The places that an average divides by.
};

/// The fastest in the output's memory first.
using Axes = std::array<Axis, 5>;

/// How `%value` is loaded from `%address`, and `%result` stored there.
struct Element {
  DataType type;
  const char* real;
  const char* load;
  const char* store;
};

// clang-format off
inline constexpr std::array<Element, 4> elements{{
    {DataType::float16, "f32",
     "ld.global.b16 %bits, [%address]; cvt.f32.f16 %value, %bits;",
     "cvt.rn.f16.f32 %bits, %result; st.global.b16 [%address], %bits;"},
    {DataType::bfloat16, "f32",
     "ld.global.b16 %bits, [%address]; mov.b16 %low, 0; mov.b32 %value, {%low, %bits};",
     "mov.b32 %a, %result; bfe.u32 %b, %a, 16, 1; add.u32 %a, %a, %b; add.u32 %a, %a, 0x7fff;\n"
     "setp.nan.f32 %p, %result, %result; selp.b32 %a, 0x7fff0000, %a, %p;\n"
     "mov.b32 {%low, %bits}, %a; st.global.b16 [%address], %bits;"},
    {DataType::float32, "f32", "ld.global.f32 %value, [%address];", "st.global.f32 [%address], %result;"},
    {DataType::float64, "f64", "ld.global.f64 %value, [%address];", "st.global.f64 [%address], %result;"}}};

inline constexpr const char* opening = R"ptx(
.reg .pred %p, %blind;
.reg .b16 %bits, %low;
.reg .b32 %rest, %output, %start, %size, %to, %a, %b, %at<6>, %taps<5>, %left<5>, %step<5>;
.reg .b64 %address;
.reg .f64 %wide, %sum, %scaled, %divisor;
mov.u32 %a, %ctaid.x; mov.u32 %b, %ntid.x; mov.u32 %rest, %tid.x; mad.lo.u32 %rest, %a, %b, %rest;
ld.param.u32 %a, [count]; setp.ge.u32 %p, %rest, %a; @%p ret;
mov.u32 %at5, 0; mov.u32 %to, 0; mov.pred %blind, 0;
mov.f64 %sum, 0.0; mov.f64 %scaled, 0.0; mov.f64 %divisor, 1.0;
)ptx";

/// Takes axis `i` off the thread's number `%rest`. Moves `%to` to the output and `%at5` to the
/// window's first tap in the input, and counts the `%taps` that are in it.
inline std::string place_window(std::size_t i) {
  const auto load = [&](const std::string& into, std::size_t field) {
    return message("ld.param.u32 ", into, ", [axes+", i * sizeof(Axis) + field, "]; ");
  };
  // Of the window's places, how many lie from `-%b` up to `%a`.
  const auto count = [](const std::string& into) {
    return message("neg.s32 %b, %b; max.s32 %b, %b, %start; sub.s32 %a, %a, %b; sub.s32 %b, %b, %start;\n"
                   "sub.s32 %b, %size, %b; min.s32 ", into, ", %a, %b;\n");
  };
  const std::string taps = message("%taps", i), step = message("%step", i);
  return message(
      load("%a", offsetof(Axis, outputs)), "rem.u32 %output, %rest, %a; div.u32 %rest, %rest, %a;\n",
      load("%a", offsetof(Axis, y_step)), "mad.lo.u32 %to, %output, %a, %to;\n",
      load("%a", offsetof(Axis, stride)), "mul.lo.u32 %start, %output, %a;\n",
      load("%a", offsetof(Axis, before)), "sub.s32 %start, %start, %a;\n",
      load("%size", offsetof(Axis, size)), load("%a", offsetof(Axis, counted_to)),
      load("%b", offsetof(Axis, counted_before)), count("%a"),
      "cvt.rn.f64.s32 %wide, %a; mul.f64 %divisor, %divisor, %wide;\n",
      load("%a", offsetof(Axis, inputs)), "mov.s32 %b, 0; ", count(taps),
      "setp.le.or.s32 %blind, ", taps, ", 0, %blind; max.s32 %start, %start, 0;\n",
      load(step, offsetof(Axis, x_step)), "mad.lo.u32 %at5, %start, ", step, ", %at5;\n");
}

inline std::string loop(std::size_t i, const std::string& body) {
  return message("mov.u32 %at", i, ", %at", i + 1, "; mov.u32 %left", i, ", %taps", i, ";\n",
                 "loop", i, ": .pragma \"nounroll\";\n", body,
                 "add.u32 %at", i, ", %at", i, ", %step", i, "; sub.u32 %left", i, ", %left", i, ", 1;\n",
                 "setp.ne.u32 %p, %left", i, ", 0; @%p bra loop", i, ";\n");
}

inline std::string entry_point(DataType type, bool averages) {
  return message("safednn_", averages ? "average" : "max", "_pooling_", type);
}

/// An average sums in double; doubles also in units of 2^64, for when that sum overflows. In a
/// maximum a NaN wins, and nothing beats it. With `keeps_finite`, finite outputs stay as they are.
inline std::string kernel(const Element& element, bool averages) {
  const char* const real = element.real;
  const bool wide = element.type == DataType::float64;
  const auto address = [&](const char* tensor, const char* offset) {
    return message("ld.param.u64 %address, [", tensor, "]; cvta.to.global.u64 %address, %address;\n",
                   "mad.wide.u32 %address, ", offset, ", ", size_of(element.type), ", %address;\n");
  };
  const char* const add = wide ? "add.f64 %sum, %sum, %value; fma.rn.f64 %scaled, %value, 0d3BF0000000000000, %scaled;\n"
                               : "cvt.f64.f32 %wide, %value; add.f64 %sum, %sum, %wide;\n";
  const char* const divide = wide ? "div.rn.f64 %sum, %sum, %divisor; div.rn.f64 %scaled, %scaled, %divisor;\n"
                                    "mul.f64 %scaled, %scaled, 0d43F0000000000000; testp.finite.f64 %p, %sum;\n"
                                    "selp.f64 %result, %sum, %scaled, %p;\n"
                                  : "div.rn.f64 %sum, %sum, %divisor; cvt.rn.f32.f64 %result, %sum;\n";
  const std::string keep = message("ld.param.u32 %a, [keeps_finite]; setp.eq.u32 %p, %a, 0; @%p bra compute;\n",
                                   address("y", "%to"), element.load, " testp.finite.", real, " %p, %value; @%p ret;\ncompute:\n");
  const std::string compare = message("setp.nan.", real, " %p, %value, %value; setp.gt.or.", real, " %p, %value, %result, %p;\n",
                                      "selp.", real, " %result, %value, %result, %p;\n");
  const auto factor = [&](const char* name, const char* into) {
    return message("ld.param.f64 %wide, [", name, wide ? "]; mov.f64 " : "]; cvt.rn.f32.f64 ", into, ", %wide;\n");
  };
  const std::string blend = message(factor("alpha", "%factor"), "mul.", real, " %result, %result, %factor;\n",
                                    factor("beta", "%factor"), "setp.eq.", real, " %p, %factor, 0.0; @%p bra store;\n",
                                    element.load, " fma.rn.", real, " %result, %value, %factor, %result;\nstore:\n");
  std::string placing;
  std::string loops = message(address("x", "%at0"), element.load, '\n', averages ? add : compare.c_str());
  for (std::size_t i = 0; i < Axes().size(); ++i) {
    placing += place_window(i);
    loops = loop(i, loops);
  }
  return message(".visible .entry ", entry_point(element.type, averages),
                 "(.param .u64 x, .param .u64 y, .param .u32 count, .param .u32 keeps_finite,\n"
                 ".param .f64 alpha, .param .f64 beta, .param .align 4 .b8 axes[", sizeof(Axes), "]) {\n",
                 ".reg .", real, " %value, %result, %factor;", opening, placing, keep,
                 "mov.", real, " %result, 0dFFF0000000000000; @%blind bra done;\n", loops,
                 "done:\n", averages ? divide : "", address("y", "%to"), blend, element.store, "\nret;\n}\n");
}
// clang-format on

inline std::string source() {
  std::string text = ".version 7.0\n.target sm_50\n.address_size 64\n";
  for (const Element& element : elements) text += kernel(element, false) + kernel(element, true);
  return text;
}

}  // namespace safednn::detail::ptx_pooling
