// What kernels.cu offers to kernels.py.
void compare(torch::Tensor candidate, torch::Tensor pytorch, std::optional<torch::Tensor> exact, double floor,
             double smallest, torch::Tensor found);
void fingerprint(torch::Tensor bytes, int64_t salt, torch::Tensor total);
void running(torch::Tensor values, torch::Tensor results, bool multiply, bool keep_all);
