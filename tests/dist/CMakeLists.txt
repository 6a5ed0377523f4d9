restride_test(dist_test route_test.cc plan_test.cc simulated_ranks.cc)
