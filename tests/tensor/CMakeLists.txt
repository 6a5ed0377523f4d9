restride_test(tensor_test autograd_test.cc rearrange_test.cc tensor_test.cc)
