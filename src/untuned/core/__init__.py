"""What a part is: compiling, the learner protocol, certificates and saving."""
