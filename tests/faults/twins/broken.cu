#error "This file stands for a build that fails."
