/* Every model, by the name of its model_definition, in the order that users see. model.c reads this twice. */
MODEL(acenet)
MODEL(mace)
MODEL(nequip)
MODEL(allegro)
MODEL(schnet)
MODEL(painn)
MODEL(aimnet2)
MODEL(cgcnn)
