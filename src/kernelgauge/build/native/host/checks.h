// PyTorch's assertion macros.
#pragma once

namespace c10 {
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts> std::string str(const Parts&... parts) {
  std::ostringstream text;
  ((text << parts), ...);
  return text.str();
}
}  // namespace c10

namespace kg {
[[noreturn]] void fail_check(const char* condition, const std::string& message);
void check_cuda(cudaError_t status);
}  // namespace kg

#define TORCH_CHECK(condition, ...) \
  if (!(condition)) { kg::fail_check(#condition, c10::str(__VA_ARGS__)); }
#define TORCH_CHECK_VALUE TORCH_CHECK
#define TORCH_CHECK_TYPE TORCH_CHECK
#define TORCH_CHECK_INDEX TORCH_CHECK
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define TORCH_CHECK_EQ(a, b) TORCH_CHECK((a) == (b))
#define TORCH_CHECK_NE(a, b) TORCH_CHECK((a) != (b))
#define TORCH_CHECK_LE(a, b) TORCH_CHECK((a) <= (b))
#define TORCH_CHECK_LT(a, b) TORCH_CHECK((a) < (b))
#define TORCH_CHECK_GE(a, b) TORCH_CHECK((a) >= (b))
#define TORCH_CHECK_GT(a, b) TORCH_CHECK((a) > (b))
#define TORCH_WARN(...) (std::cerr << c10::str(__VA_ARGS__) << '\n')
#define TORCH_WARN_ONCE TORCH_WARN
#define AT_ASSERT(...) do { TORCH_CHECK(__VA_ARGS__) } while (false)
#define AT_ASSERTM AT_ASSERT
#define AT_ERROR(...) kg::fail_check("false", c10::str(__VA_ARGS__))
#define C10_CUDA_CHECK(status) kg::check_cuda(status)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define C10_CUDA_KERNEL_LAUNCH_CHECK() kg::check_cuda(cudaGetLastError())
