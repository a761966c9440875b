// What kernels.cu offers to kernels.py.
void compare(torch::Tensor candidate, torch::Tensor pytorch, torch::Tensor exact, double floor, double smallest,
             torch::Tensor found);
void running(torch::Tensor values, torch::Tensor results, bool multiply, bool keep_all);
