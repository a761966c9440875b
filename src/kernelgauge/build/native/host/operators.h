// ATen operators by result type. Each is both a function and a method; one more name is all that a new one needs.
#pragma once

#define KG_TENSOR_OPERATORS(X) \
  X(abs) X(absolute) X(acos) X(acosh) X(adaptive_avg_pool1d) X(adaptive_avg_pool2d) X(adaptive_avg_pool3d) X(add) \
  X(addbmm) X(addcdiv) X(addcmul) X(addmm) X(addmv) X(all) X(amax) X(amin) X(any) X(argmax) X(argmin) X(argsort) \
  X(as_strided) X(asin) X(asinh) X(atan) X(atan2) X(atanh) X(avg_pool1d) X(avg_pool2d) X(avg_pool3d) X(baddbmm) \
  X(batch_norm) X(bincount) X(bitwise_and) X(bitwise_not) X(bitwise_or) X(bmm) X(broadcast_to) X(cat) X(ceil) \
  X(celu) X(clamp) X(clamp_max) X(clamp_min) X(clip) X(clone) X(concat) X(constant_pad_nd) X(conv1d) X(conv2d) \
  X(conv3d) X(conv_transpose1d) X(conv_transpose2d) X(conv_transpose3d) X(convolution) X(cos) X(cosh) \
  X(cross_entropy_loss) X(cudnn_convolution) X(cumprod) X(cumsum) X(detach) X(diag) X(diag_embed) X(diagonal) X(div) \
  X(dot) X(dropout) X(einsum) X(elu) X(embedding) X(eq) X(erf) X(erfc) X(exp) X(exp2) X(expand) X(expand_as) \
  X(expm1) X(flatten) X(flip) X(floor) X(fmod) X(gather) X(ge) X(gelu) X(group_norm) X(gt) X(hardsigmoid) \
  X(hardswish) X(hardtanh) X(im2col) X(index_add) X(index_select) X(instance_norm) X(isfinite) X(isinf) X(isnan) \
  X(kl_div) X(layer_norm) X(le) X(leaky_relu) X(lerp) X(linear) X(log) X(log10) X(log1p) X(log2) X(log_sigmoid) \
  X(log_softmax) X(logical_and) X(logical_not) X(logical_or) X(logsumexp) X(lt) X(masked_fill) X(masked_select) \
  X(matmul) X(max_pool1d) X(max_pool2d) X(max_pool3d) X(maximum) X(mean) X(minimum) X(mish) X(mm) X(movedim) \
  X(mse_loss) X(mul) X(mv) X(narrow) X(ne) X(neg) X(nonzero) X(norm) X(outer) X(pad) X(permute) X(pow) X(prod) \
  X(reciprocal) X(relu) X(relu6) X(remainder) X(repeat) X(repeat_interleave) X(reshape) X(reshape_as) X(roll) \
  X(round) X(rsqrt) X(rsub) X(scaled_dot_product_attention) X(scatter) X(scatter_add) X(select) X(selu) X(sigmoid) \
  X(sign) X(silu) X(sin) X(sinh) X(slice) X(smooth_l1_loss) X(softmax) X(softplus) X(sqrt) X(square) X(squeeze) \
  X(stack) X(sub) X(sum) X(swapaxes) X(t) X(tan) X(tanh) X(tensordot) X(threshold) X(tile) X(transpose) X(tril) \
  X(triu) X(trunc) X(type_as) X(unflatten) X(unfold) X(unsqueeze) X(var) X(view) X(view_as) X(where) X(arange) \
  X(empty) X(empty_like) X(empty_strided) X(eye) X(full) X(full_like) X(linspace) X(ones) X(ones_like) X(rand) \
  X(rand_like) X(randint) X(randn) X(randn_like) X(zeros) X(zeros_like) X(new_empty) X(new_full) X(new_ones) \
  X(new_zeros) X(_softmax) X(_log_softmax) X(addmm_out) X(add_out) X(bmm_out) X(matmul_out) X(mm_out) X(mul_out) \
  X(sum_out)

#define KG_IN_PLACE_OPERATORS(X) \
  X(abs_) X(add_) X(addcmul_) X(addmm_) X(clamp_) X(clamp_max_) X(clamp_min_) X(copy_) X(div_) X(exp_) X(fill_) \
  X(hardtanh_) X(index_add_) X(log_) X(masked_fill_) X(mul_) X(neg_) X(normal_) X(pow_) X(reciprocal_) X(relu_) \
  X(resize_) X(rsqrt_) X(scatter_) X(scatter_add_) X(sigmoid_) X(silu_) X(sqrt_) X(squeeze_) X(sub_) X(tanh_) \
  X(transpose_) X(tril_) X(triu_) X(uniform_) X(unsqueeze_) X(zero_)

#define KG_PAIR_OPERATORS(X) \
  X(aminmax) X(cummax) X(cummin) X(kthvalue) X(max_pool2d_with_indices) X(sort) X(std_mean) X(topk) X(var_mean)

#define KG_TRIPLE_OPERATORS(X) \
  X(native_batch_norm) X(native_group_norm) X(native_layer_norm)

#define KG_LIST_OPERATORS(X) \
  X(chunk) X(split) X(split_with_sizes) X(unbind)
