#include <cmath>
#include <safednn/ops/common/weight_download.hpp>

#include "support/operands.hpp"

namespace weight_values_test {

auto network() { return sd::gru<float>().input({2, 3, 4}).hidden_size(5).layers(2); }

TEST_CASE("spec() refuses a recurrent network's weights that are unset or another's") {
  const sd::HostRecurrentWeights<float> unset(network().spec());
  CHECK_REFUSED(network().weights(unset).spec(), sd::InvalidArgument, "weight_ih_l0", "never set");
  const auto host = sd::init::xavier(1).weights<float>(network().spec());
  CHECK_NOTHROW(network().weights(host).spec());
  CHECK_REFUSED(network().weights(host).hidden_size(6).spec(), sd::InvalidArgument,
                "another network");
}

TEST_CASE("recurrent weights that nobody wrote are refused at build()", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::RecurrentSpec spec = network().spec();
  sd::Tensor<float> zeros = gpu.zeros<float>(spec.weights());
  CHECK_REFUSED(network().weights(sd::view(zeros.mutable_data(), spec.weights())).build(gpu),
                sd::InvalidArgument, "weight_ih_l0 is all zero", "load_weights_later()");

  auto host = sd::init::xavier(1).weights<float>(spec);
  CHECK_NOTHROW(
      network().weights(host.set("weight_hh_l1", sd::HostTensor<float>({15, 5}))).build(gpu));
  const sd::HostTensor<float> good = host.values_for(spec);
  host.set("bias_hh_l1", test::filled<float>({15}, std::nan("")));
  CHECK_REFUSED(network().weights(host).build(gpu), sd::InvalidArgument, "bias_hh_l1", "NaN");

  sd::Tensor<float> later = gpu.uninitialized<float>(spec.weights());
  const auto builder = network().weights(later.view());
  CHECK_REFUSED(builder.build(gpu), sd::InvalidArgument, "nothing has written");
  const auto gru = builder.load_weights_later().build(gpu);
  const sd::Tensor<float> x = gpu.upload(test::Random().tensor<float>({2, 3, 4}));
  CHECK_REFUSED(gru(x), sd::InvalidArgument, "written");
  gpu.upload_into(good, later);
  test::check_equal(gpu.download(gru(x)),
                    gpu.download(network().weights(later.view()).build(gpu)(x)));
}

TEST_CASE("a buffer's get() does not pass its last owner's values off as weights", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Layout all = network().spec().weights();
  const std::vector<float> ones(static_cast<std::size_t>(all.span()), 1.0F);
  const float* const old = sd::DeviceBuffer<float>(gpu, ones).get();
  sd::DeviceBuffer<float> buffer(gpu, ones.size());
  REQUIRE(buffer.get() == old);
  CHECK_REFUSED(network().weights(buffer.view()).build(gpu), sd::InvalidArgument, "all zero");

  sd::DeviceBuffer<float> begun(gpu, 4);
  gpu.upload_into(test::filled<float>({2}, 3), begun.view().slice(0, 0, 2));
  static_cast<void>(begun.get());
  CHECK(begun.download()[1] == 3);
}

TEST_CASE("one value anywhere in a long weight is seen", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::HostTensor<sd::half> host({(1 << 20) + 3});
  CHECK(sd::detail::values_of(gpu, gpu.upload(host)).all_zero);
  host.values()[(1 << 20) + 2] = sd::element_cast<sd::half>(-0x1p-24);
  const sd::detail::WeightValues found = sd::detail::values_of(gpu, gpu.upload(host));
  CHECK((found.all_finite && !found.all_zero));
}

}  // namespace weight_values_test
